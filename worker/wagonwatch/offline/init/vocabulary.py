"""What fleets commonly call their files, columns and kinds of work. Each list has the surest first."""

import keyword

from wagonwatch.core.config.files import Table

_each = str.split

_THINGS = _each("wagon waggon wagen vehicle vehicule véhicule railcar car asset equipment unit")
_NUMBERS = _each("id number no nr num nummer")

# Headers are compared without case, spaces, punctuation or these words, as in "Date de la mesure".
PARTICLES = _each("of the de du d la l des der")
_WAGON = [
    *(thing + number for thing in _THINGS for number in _NUMBERS),
    *(number + thing for thing in _THINGS for number in ("n", "nº", "no", "id", "numero", "numéro")),
    *_each("evn uic uicnumber immatriculation equnr"),
    *_THINGS[:-1],
]
_TIME = """time timestamp datetime eventtime eventdate date datum dateheure zeitstempel workdate orderdate
    workorderdate servicedate readingdate readingtime measuredat dateintervention opened dateopened opendate
    ts day faildate failuredate repairdate inspectiondate measurementdate reportdate reporteddate
    datereported startdate actualstart basicstartdate completed completiondate datecompleted actualfinish
    finishdate messdatum datemesure auftragsdatum eckstarttermin month mois monat"""
_ODOMETER = """odometerkm odometer odo odokm odometerreading kilometrage kilométrage kilometerstand kmstand
    odom odomkm compteur compteurkm zählerstand totalkm odometermiles odometermi mileage"""
_TRIP = "distancekm tripkm tripdistance tripdistancekm distance distancemiles distancemi tripmiles"
_KIND = """kind worktype jobtype ordertype workordertype eventtype maintenancetype interventiontype
    typeintervention auftragsart auart type typ nature category"""
_CODE = """code faultcode defectcode damagecode problemcode failurecode reasoncode repaircode schadcode
    schadenscode codeavarie codedéfaut"""
_RECORDED = "recordedat enteredat dateentered datesaisie"

COLUMNS: dict[Table, dict[str, list[str]]] = {
    # Any other date in a register is an attribute, such as the day of building.
    "wagons": {"wagon_id": [*_WAGON, "id", "number"], "time": ["time", "validfrom", "effectivedate"]},
    "telemetry": {
        "wagon_id": _WAGON,
        "time": _each(_TIME),
        "recorded_at": _each(_RECORDED),
        "odometer_km": _each(_ODOMETER),
        "distance_km": _each(_TRIP),
    },
    "maintenance": {
        "wagon_id": _WAGON,
        "time": _each(_TIME),
        "recorded_at": _each(_RECORDED),
        "kind": _each(_KIND),
        "component": _each("component composant organe bauteil baugruppe komponente subsystem part"),
        "code": _each(_CODE),
        "odometer_km": _each(_ODOMETER),
    },
}
DAY_COLUMNS = ("date", "datum", "day", "jour")
CLOCK_COLUMNS = ("time", "heure", "uhrzeit", "zeit", "timeofday")

MONTH_COLUMNS = ("month", "mois", "monat")
CLOSING_COLUMNS = r"clos|complet|finish|(?<![a-z])end|done"

ORDER_NUMBERS = _each(
    """workorder workorderid workorderno workordernumber wonum wo order orderid orderno ordernumber aufnr
    auftrag auftragsnummer ordre numeroot not jobno jobnumber notification meldung"""
)
LINE_NUMBERS = _each("line lineno linenumber item itemno operation vornr vorgang ligne task taskno")

# Long telemetry: the columns for a reading's name, for where on the wagon it was taken, and for its value.
SIGNAL_COLUMNS = _each(
    """signal signalname reading metric parameter measurement variable sensor sensorname tag tagname channel
    measuringpoint characteristic meter metername name key mesure messpunkt messgrösse"""
)
PLACE_COLUMNS = _each("bogie axle wheelset wheel side position essieu roue côté achse radsatz seite")
VALUE_COLUMNS = _each("value val measuredvalue readingvalue reading result valeur wert messwert")

STATUS_COLUMNS = r"status|statut|^state$|^[eé]tat$"
# Orders that were withdrawn, or whose work has not begun. The short ones are Maximo's.
UNDONE_STATUSES = _each(
    """can cancel cancelled canceled void voided deleted rejected withdrawn duplicate annulé annule annulée
    storniert gelöscht wappr appr wsch wmatl wpcond draft requested approved planned scheduled notstarted
    planifié geplant"""
)
# SAP lists several statuses in one cell: created but not released, flagged for deletion, not performed.
UNDONE_SAP_STATUSES = {"CRTD", "DLFL", "DLT", "NCMP", "EROF", "LÖVM"}

# The first pattern that a file's or a sheet's name holds gives its table.
FILE_NAMES: list[tuple[str, Table]] = [
    (
        r"maint|order|repair|work|interv|wartung|auftr|failure|breakdown|defect|panne|ausf[aä]ll",
        "maintenance",
    ),
    (r"telem|télém|sensor|reading|odom|mileage|capteur|trip|measur|mesure|messung|flange", "telemetry"),
    (r"inspect|overhaul", "maintenance"),
    (r"wag+on|wagen|regist|asset|fleet|vehic|parc|flotte", "wagons"),
]

# Words such as "damage" or "fault" are left to the user: only they know if the wagon ran on.
KIND_WORDS = {
    "inspection": "inspection inspect insp check examination visite contrôle controle inspektion prüfung",
    "preventive": """preventive preventative pm preventivemaintenance preventativemaintenance planned
        plannedmaintenance scheduled scheduledmaintenance overhaul revision révision préventif preventif
        préventive wartung""",
    "repair": """repair repairs corrective correctivemaintenance cm réparation reparation correctif curatif
        reparatur instandsetzung""",
    "defect": "defect défaut defaut mangel",
    "failure": "failure breakdown roadcall inservicefailure panne ausfall",
}


def _any_word(words: str) -> str:
    """A pattern for column names, such as `next_due_km`, that hold one of these words."""
    return rf"(^|_)({'|'.join(words.split())})(_|$)"


BIRTH = (
    r"built|build|manufactur|construct|commission|in_service|mise_en_service|baujahr|purchase|deliver"
    r"|^install"
)
# Maximo and others write names with no spaces, so these also match as the start or end of a word.
_COSTS = r"\w*costs?(?!_cent) \w*hours \w*hrs \w*downtime amount price duration coût cout montant \w*kosten"
_NEXT = r"next\w* prochaine? nächste[rs]? naechste[rs]?"
# As of the export, these say what happened to a wagon later than the rows that training looks at.
HINDSIGHT = _any_word(
    rf"""\w*status statut state etat état last(?!grenz)\w* latest derni[eè]re? letzte[rs]? {_NEXT} current\w*
    aktuelle?[rs]? age retired scrapped isrunning odometer mileage kilom[eé]trage kilometerstand laufleistung
    ytd\w* \w*downtime total_?costs? failures breakdowns repairs"""
)
# On a work order, these are written after it, or changed when it moves on.
AFTERMATH = _any_word(
    rf"""\w*status statut state etat état {_NEXT} following \w*followup\w* follow_up rework repeat comeback
    outcome"""
)
AT_CLOSING = _any_word(rf"{_COSTS} invoice\w* closed completed root_?cause remedy\w*")
AMOUNTS = _any_word(f"{_COSTS} quantity qty")
DUE = _any_word(
    rf"""due duedate expiry expires échéance echeance fällig faellig
    ({"|".join(_NEXT.split())})_?(overhaul|r[eé]vision|inspection|visite|hauptuntersuchung)"""
)
NORMS = _any_word("norm limit interval intervall")
INTERVALS = _any_word("interval intervall")
KILOMETRES = _any_word("km kilometres kilometers")

IDS = (
    r"(^|_)(uuid|guid|serial\w*|seriennummer|vin|imei|iccid|evn)(_|$)|^(id|no|nr|number|index|row)$"
    r"|^(line|ligne|vorgang|vornr|wonum|aufnr|n_ot)$"
    r"|^(work_?)?(order|wo|job|ticket|notification|invoice|auftrag|meldung)_?(id|no|nr|num|number|ref)?$"
    rf"|^({'|'.join(_THINGS)})_?({'|'.join(_NUMBERS)})$"
)
CODES = _any_word(
    r"""id \w*code no nr number \w*type class series category position \w*priorit\w+ \w*account cost_cent\w+
    kostenstelle plant (standort|planungs|wartungs)?werk siteid"""
)
# Columns that name a person, or a way to reach one.
PEOPLE = _any_word(
    r"""(reported|created|changed?|entered|approved|closed|completed|inspected|performed|modified|signed)_?by
    mechanic technician fitter inspector supervisor foreman driver employee\w* user(name|id)? assignee
    assigned_to ^contact$ (first|last|sur)_?name (tele|cell)?phone mobile e_?mail ^lead$
    technicien mécanicien contrôleur visiteur opérateur conducteur responsable matricule_agent courriel
    (créé|saisi|modifié|réalisé)_par (angelegt|geändert|gemeldet|erfasst)_von prüfer monteur mitarbeiter\w*
    \w*bearbeiter ersteller meldender personal(nummer|nr) pernr ernam aenam telefon\w*"""
)
EMAIL_ADDRESS = r"[\w.+-]+@[\w-]+\.\w"
FREE_TEXT = _any_word("description comments? remarks? notes? text libellé commentaire bemerkung kurztext")
NOT_SENSORS = "|".join(
    [
        _any_word("id code lat lon lng latitude longitude heading index row seq sequence"),
        rf"^({'|'.join(PLACE_COLUMNS)})(_no|_nr|_number)?$",
    ]
)

# What tells the members of a family apart, as in `axle2_left_flange` or `flange_r3`.
POSITIONS = (
    r"(?<![^_\d])(left|right|lh|rh|links|rechts|gauche|droite|front|rear|[lrgd])(?![^_\d])"
    r"|(?<=\d)[ab](?![^_])|\d+"
)
# Numbered channels, such as `sensor_1` and `sensor_2`, need not measure the same thing.
CHANNELS = r"_*(s|sensor|signal|channel|ch|value|reading|setting|input|x|v)?_*"

# Columns of the score table, and words that a formula reads otherwise.
RESERVED_NAMES = {"wagon_id", "as_of", "risk", "base_log_odds", "min", "max", "abs", *keyword.kwlist}
