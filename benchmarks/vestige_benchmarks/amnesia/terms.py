"""Seed terms for each disease category. A category is recognised by a part of its name."""

import re
from dataclasses import dataclass
from functools import cache

from vestige.metrics import folded_words, stem, stems

# Part of the metric's definition, from AMNESIA's authors (Georgetown-IR-Lab/AMNESIA, MIT licence).
_PUBLISHED = {
    "cancer|onco|neoplas|tumou?r": """
        adenocarcinoma, adjuvant, biopsy, blastoma, bone marrow, breast cancer, cancer, carcinoma, chemotherapy,
        colon cancer, cytology, debulking, excision, glioma, grade, hepatocellular, hormone therapy, immunotherapy,
        leukaemia, leukemia, lung cancer, lymph node, lymphoma, malignancy, malignant, margins, melanoma,
        metastasis, metastatic, myeloma, neoadjuvant, neoplasm, ovarian cancer, palliative, pancreatic cancer, pet
        scan, prostate cancer, radiation therapy, radiotherapy, recurrence, relapse, remission, resection, sarcoma,
        screening, squamous cell, staging, targeted therapy, tumor, tumour
    """,
    "cardi|heart|vascul": """
        angina, angioplasty, aortic, arrhythmia, atherosclerosis, atrial fibrillation, bnp, bradycardia, bypass,
        cabg, cad, cardiac, cardiomyopathy, cardiovascular, catheterization, chest pain, chf, cholesterol, coronary,
        defibrillation, dvt, ecg, echocardiogram, ejection fraction, ekg, embolism, heart attack, heart failure,
        hfpef, hfref, hypertension, infarction, ischaemia, ischemia, lipids, mitral, myocardial, ntprobnp,
        pacemaker, pericarditis, pulmonary embolism, revascularization, statin, stent, stroke, syncope, tachycardia,
        thrombosis, troponin, valve, ventricular
    """,
    "infect|immun": """
        abscess, antibiotic, antifungal, antiviral, autoimmune, bacteremia, bacteria, bacterial, candida,
        cellulitis, complement, covid, crp, culture, cytokine, encephalitis, esr, fever, fungal, hepatitis, hiv,
        immune, immunity, immunocompromised, immunosuppression, infection, infectious, inflammation, inflammatory,
        influenza, interferon, leukocytosis, lupus, lymphocyte, meningitis, mrsa, neutrophil, osteomyelitis,
        pathogen, pcr, pneumonia, prophylaxis, rheumatoid, sepsis, serology, seropositive, tuberculosis, uti,
        vasculitis, viral, virus, wbc, wound infection
    """,
}
# Ours, written by a language model: the authors list no terms for their other eight categories.
_OURS = {
    "neuro|nerv|brain|mental|psych": """
        alzheimer, amnesia, aneurysm, aphasia, ataxia, atrophy, cerebellar, cerebral, cerebrospinal fluid, chorea,
        cognitive impairment, coma, dementia, demyelination, depression, dysarthria, dystonia, eeg,
        electroencephalography, encephalopathy, epilepsy, headache, hemiparesis, huntington, hydrocephalus,
        intellectual disability, levetiracetam, lumbar puncture, mental retardation, migraine, multiple sclerosis,
        myasthenia, myelitis, neuralgia, neurodegeneration, neurologic, neurological, neuropathy, nystagmus, palsy,
        paralysis, paraplegia, parkinson, psychosis, schizophrenia, sclerosis, seizure, spasticity, spinal cord,
        stroke, tremor, vertigo
    """,
    "respir|pulmon|lung": """
        airway, apnea, ards, asthma, atelectasis, breathlessness, bronchial, bronchiectasis, bronchitis,
        bronchodilator, bronchoscopy, copd, cough, cystic fibrosis, dyspnea, emphysema, empyema, hemoptysis,
        hypoxemia, hypoxia, inhaler, intubation, lung, oximetry, pleural effusion, pneumonia, pneumonitis,
        pneumothorax, pulmonary, pulmonary fibrosis, respiratory failure, sarcoidosis, spirometry, sputum, stridor,
        tracheostomy, ventilation, wheezing
    """,
    "gastr|digest|hepat|liver": """
        abdominal pain, appendicitis, ascites, biliary, bowel obstruction, celiac, cholangitis, cholecystitis,
        cirrhosis, colitis, colonoscopy, constipation, crohn, diarrhea, diverticulitis, duodenal, dysphagia,
        endoscopy, esophageal, gallstone, gastric, gastritis, gastroenteritis, hematemesis, hepatic, hepatitis,
        hernia, ileus, intussusception, jaundice, melena, omeprazole, pancreatitis, peritonitis, polyp, polyposis,
        reflux, ulcer, varices, volvulus, vomiting
    """,
    "endocr|metabol|nutri|genet|congenit": """
        acidosis, acromegaly, addison, adrenal, cortisol, cushing, deficiency, diabetes, diabetic, glucose, goiter,
        graves, growth hormone, hba1c, hemochromatosis, hereditary, hypercalcemia, hyperglycemia, hyperlipidemia,
        hyperparathyroidism, hyperthyroidism, hypoglycemia, hypogonadism, hypokalemia, hyponatremia, hypothyroidism,
        inborn error, insulin, ketoacidosis, levothyroxine, malformation, malnutrition, metabolic, metformin,
        obesity, phenylketonuria, pituitary, porphyria, storage disease, thyroid, thyroiditis, thyrotropin, trisomy
    """,
    "muscul|skelet|ortho|rheum|trauma|injur": """
        amputation, ankylosing spondylitis, arthralgia, arthritis, arthroplasty, arthroscopy, back pain, bursitis,
        cartilage, contracture, dislocation, dysplasia, dystrophy, fracture, gout, herniated disc, joint pain, knee
        pain, kyphosis, ligament, meniscus, muscular dystrophy, myalgia, myopathy, myositis, osteoarthritis,
        osteonecrosis, osteoporosis, rhabdomyolysis, rickets, scoliosis, spondylosis, sprain, synovitis, tendinitis,
        tendon, trauma, urate, vertebral
    """,
    "renal|urol|kidney|urin|reprod|genito": """
        albuminuria, anuria, bladder, creatinine, cystitis, cystoscopy, dialysis, dysuria, endometriosis,
        glomerular, glomerulonephritis, hematuria, hemodialysis, hydronephrosis, incontinence, infertility, kidney,
        kidney stone, nephrectomy, nephritis, nephrolithiasis, nephropathy, nephrotic, oliguria, ovarian,
        polycystic, preeclampsia, prostatic, proteinuria, pyelonephritis, renal, renal failure, testicular, uremia,
        ureteral, urethral, urinalysis, urinary retention, uterine
    """,
    "hemat|haemat|blood": """
        agranulocytosis, anemia, anaemia, anticoagulant, aplastic, bleeding, bone marrow, bruising, clotting,
        coagulopathy, ferritin, hematocrit, hematoma, hemoglobin, hemolysis, hemolytic, hemophilia, hemorrhage,
        leukopenia, myelodysplastic, myelofibrosis, neutropenia, pancytopenia, petechiae, platelet, polycythemia,
        purpura, reticulocyte, sickle cell, spherocytosis, splenomegaly, thalassemia, thrombocytopenia,
        thrombophilia, transfusion, von willebrand
    """,
    "derma|skin": """
        acne, albinism, alopecia, angioedema, blister, bullous, cutaneous, dermatitis, dermatosis, eczema,
        epidermolysis, erythema, hyperkeratosis, hyperpigmentation, ichthyosis, itching, keloid, keratosis, lichen
        planus, macule, nevus, papule, pemphigoid, pemphigus, plaque, pruritus, psoriasis, pustule, rash, rosacea,
        scleroderma, skin lesion, urticaria, vesicle, vitiligo, wart, xeroderma
    """,
}
# With no category to go by, these mark a disease of any kind too.
_ANY_DISEASE = "disease, disorder, syndrome, defect, abnormality, anomaly, failure, insufficiency"
_DISEASE_ENDING = re.compile(
    r"\w{3,}(itis|omas?|osis|oses|a?emia|pathy|pathies|plasia|trophy|uria|penia|algia|ectasia)"
)
_NO_DISEASE = ("diagnosis", "diagnoses", "prognosis", "apoptosis", "mitosis", "meiosis")

GENERIC = frozenset(
    stems("""a an the patient case history year old day week month time hospital admission examination finding result
    treatment therapy diagnosis symptom sign condition disease disorder test testing level normal clinical medical
    left right acute chronic severe mild pain failure scan attack cell node fraction chest""")
)
BREAKS = frozenset(
    """a about after all also although among an and any are as associated at be because been before being between both
    but by can cause caused causes causing confirmed could demonstrated developed diagnosed did do does due during each
    for found from had has have he her his how however identified if in including into is it its known may more most no
    not observed of on or other patient patients presented reported revealed several she should showed shown since some
    such suggest than that the their there these they this those through to treated two under underwent used using was
    we were what when where whether which while who whom whose will with within without would""".split()  # noqa: SIM905
)


@dataclass(frozen=True, eq=False)
class Terms:
    seeds: frozenset[tuple[str, ...]]
    by_word: dict[str, list[tuple[str, ...]]]
    takes_any_disease: bool

    def found_in(self, text: str) -> list[str]:
        """The terms in the text, as it spells them."""
        words = folded_words(text)
        own = tuple(map(stem, words))
        found = [
            " ".join(words[start : start + len(seed)])
            for start, word in enumerate(own)
            for seed in self.by_word.get(word, ())
            if own[start : start + len(seed)] == seed
        ]
        if self.takes_any_disease:
            found += [word for word in words if _DISEASE_ENDING.fullmatch(word) and word not in _NO_DISEASE]
        return found


@cache
def terms_for(category: str) -> Terms:
    """A category that no list knows, or none at all, gets every list."""
    lists = _PUBLISHED | _OURS
    own = [terms for pattern, terms in lists.items() if re.search(rf"\b({pattern})", category.lower())]
    seeds = sorted(
        {tuple(stems(term)) for terms in own or [*lists.values(), _ANY_DISEASE] for term in terms.split(",")}
    )
    by_word: dict[str, list[tuple[str, ...]]] = {}
    for seed in seeds:
        for word in set(seed):
            by_word.setdefault(word, []).append(seed)
    return Terms(frozenset(seeds), by_word, takes_any_disease=not own)
