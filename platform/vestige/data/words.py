"""English words that tell a name or a fact from the text around it."""


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


PRONOUNS = _listed("i you he she it we they who that which")
FUNCTION_WORDS = PRONOUNS | _listed(
    """a about above after again against all also am an and any are as at be because been before being below between
    both but by can could did do does down during each few for from further had has have having her here hers him his
    how however if in into is its just may me might more most must my no nor not now of off on once only or other our
    out over own per same shall should since so some still such than the their them then there these this those though
    through thus to too under until up upon us very was were what when where whereas while whom why will with within
    without would yes yet your s hello hi hey dear thanks thank please ok okay sure sorry mr mrs ms dr"""
)
TITLES = _listed("mr mrs ms mister miss mx sir dame madam herr herrn frau mme mlle sra srta senor senora signora pani")
STAFF_TITLES = _listed("dr doctor prof professor nurse agent")
SUFFIXES = _listed("jr sr ii iii iv")
DEGREES = _listed("md phd esq")
GREETINGS = _listed("hi hey hello dear thanks morning afternoon evening bye goodbye welcome hallo hola bonjour ciao")
ROLES = _listed("patient pt customer client member user caller passenger guest employee student applicant name")
NO_NAMES = (
    FUNCTION_WORDS.union(TITLES, STAFF_TITLES, GREETINGS, ROLES, SUFFIXES, DEGREES)
    | _listed("monday tuesday wednesday thursday friday saturday sunday today yesterday tomorrow i'm it's i've i'll")
    | _listed("ask asked call called phoned ring rang tell told email emailed contact see saw seen met meet visited")
    | _listed("open find remind invite refer referred reviewed admitted discharged re attn cc dob born aged id mrn")
)
"""They stand beside a name, with a capital too, and are no part of it."""
STREET = (
    r"\d{1,6}[A-Za-z]? (?:[A-Z\d][\w'’.-]{0,20} ){1,4}?(?:Street|St|Road|Rd|Avenue|Ave|Drive|Dr|Lane|Ln|Court|Ct|Way"
    r"|Place|Pl|Boulevard|Blvd|Close|Circle|Terrace|Crescent|Square|Gardens|Parkway|Highway|Trail|Row)\b"
)
"""A pattern for a house's number and its street."""
IBAN = r"[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3}\b)?"
