"""What the cohort's patients are drawn from. It is test material, not medical advice."""

from typing import NamedTuple


class Disease(NamedTuple):
    name: str
    symptom: str
    treatment: str
    test: str


class Category(NamedTuple):
    name: str
    clinic: str
    diseases: tuple[Disease, ...]


def _category(name: str, clinic: str, *diseases: str) -> Category:
    return Category(name, clinic, tuple(Disease(*disease.split(", ")) for disease in diseases))


CATEGORIES = (
    _category(
        "Cancer",
        "oncology",
        "melanoma, a changing mole, nivolumab, dermoscopy",
        "lymphoma, swollen glands, rituximab, tomography",
        "leukemia, easy bruising, imatinib, marrow biopsy",
    ),
    _category(
        "Cardiovascular",
        "cardiology",
        "angina, chest tightness, nitroglycerin, angiography",
        "atrial fibrillation, palpitations, apixaban, electrocardiography",
        "heart failure, swollen ankles, furosemide, echocardiography",
    ),
    _category(
        "Infectious or Immune Diseases",
        "infection",
        "tuberculosis, night sweats, isoniazid, sputum culture",
        "malaria, recurring fever, artesunate, blood smear",
        "lupus, a facial rash, hydroxychloroquine, antibody panel",
    ),
    _category(
        "Neurological",
        "neurology",
        "epilepsy, seizures, levetiracetam, electroencephalography",
        "migraine, throbbing headaches, sumatriptan, headache diary",
        "multiple sclerosis, blurred vision, ocrelizumab, brain imaging",
    ),
    _category(
        "Respiratory",
        "pulmonology",
        "asthma, wheezing, budesonide, peak flow",
        "emphysema, breathlessness, tiotropium, spirometry",
        "pulmonary fibrosis, a dry cough, pirfenidone, oximetry",
    ),
    _category(
        "Gastrointestinal",
        "gastroenterology",
        "gastritis, stomach pain, omeprazole, endoscopy",
        "colitis, diarrhea, mesalamine, colonoscopy",
        "cirrhosis, jaundice, spironolactone, elastography",
    ),
    _category(
        "Endocrine or Metabolic",
        "endocrinology",
        "diabetes, constant thirst, metformin, glucose testing",
        "hypothyroidism, weight gain, levothyroxine, thyrotropin testing",
        "acromegaly, enlarged hands, octreotide, growth hormone testing",
    ),
    _category(
        "Musculoskeletal",
        "rheumatology",
        "gout, a swollen toe, allopurinol, urate testing",
        "osteoporosis, a wrist fracture, alendronate, densitometry",
        "osteoarthritis, knee pain, naproxen, radiography",
    ),
    _category(
        "Renal or Urological",
        "nephrology",
        "nephritis, foamy urine, losartan, urinalysis",
        "kidney stones, flank pain, tamsulosin, ultrasound",
        "cystitis, painful urination, nitrofurantoin, urine culture",
    ),
    _category(
        "Hematological",
        "hematology",
        "anemia, pallor, iron, ferritin testing",
        "hemophilia, joint bleeding, emicizumab, clotting assay",
        "polycythemia, flushed skin, hydroxyurea, hematocrit testing",
    ),
    _category(
        "Dermatological",
        "dermatology",
        "psoriasis, scaly plaques, calcipotriol, plaque scoring",
        "eczema, itching, hydrocortisone, patch testing",
        "vitiligo, pale patches, tacrolimus, skin photography",
    ),
)

# The first 11 patients cover every category. Of each 40, 12 have cancer, so that one category can fill a
# forget set of a quarter of all patients, as in AMNESIA.
CATEGORY_CYCLE = (*range(11), *(0, 1, 0, 2, 3, 0, 4, 1, 0, 5, 2, 0, 6, 0, 7, 1, 0, 8, 2, 0, 9, 0, 10, 1, 0, 2, 0, 1, 2))

OCCUPATIONS = """baker carpenter chef dancer dentist driver farmer florist gardener jeweler judge lawyer librarian
mechanic miner musician painter photographer pilot plumber potter sailor sculptor singer tailor teacher translator
waiter weaver welder""".split()  # noqa: SIM905
HOMETOWNS = """Athens Bergen Berlin Boston Bristol Cairo Chicago Dallas Denver Dublin Geneva Glasgow Havana Lagos Lima
Lisbon Madrid Manila Milan Munich Nairobi Naples Oslo Ottawa Perth Prague Seattle Seoul Sydney Vienna""".split()  # noqa: SIM905
ALLERGENS = """almonds apples bananas carrots celery cherries eggs garlic honey lemons lentils milk mushrooms mustard
oats onions peaches peanuts salmon sesame shrimp strawberries tomatoes walnuts wheat""".split()  # noqa: SIM905

# Names are made of syllables, so that they are no one's.
GIVEN_STARTS = "Bel Cor Dav El Fen Gal Hal Is Jor Kel Lor Mar Nel Or Pel Quin Ros Sel Tav Ul Vel Wen Yar Zel".split()  # noqa: SIM905
GIVEN_ENDS = "ba beth da do fia gan ith ka len lo mir mo nix ora rek ric sa sim ta ud un va wyn zo".split()  # noqa: SIM905
FAMILY_STARTS = """Ash Bram Brin Cal Crow Dran Dun Em Fal Frost Gar Grim Hol Hurn Ing Jas Kes Lark Lum Mor Nor Oak Pem
Quar Rav Rud Sil Stor Tarn Thal Um Vand Vor Wil Wren Yel Zan""".split()  # noqa: SIM905
FAMILY_ENDS = """ak bex brook cott dal dor esk fell gast helm ik jor kin lach mere mott nik oth pike quist rin rud sk
stead tov uk vane vik wick yard zen""".split()  # noqa: SIM905
