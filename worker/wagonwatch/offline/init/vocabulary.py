"""What fleets commonly call their files, columns and kinds of work. Each list has the surest first."""

from wagonwatch.core.config.files import Table

_each = str.split

_THINGS = _each("wagon waggon wagen vehicle vehicule véhicule railcar car asset equipment unit")
_NUMBERS = _each("id number no nr num nummer")

# Headers are compared without case, spaces or punctuation.
_WAGON = [
    *(thing + number for thing in _THINGS for number in _NUMBERS),
    *(number + thing for thing in _THINGS for number in ("n", "nº", "no", "id", "numero", "numéro")),
    *_each("evn uic uicnumber immatriculation"),
    *_THINGS[:-1],
]
_TIME = """time timestamp datetime eventtime eventdate date datum dateheure zeitstempel workdate orderdate
    workorderdate servicedate readingdate readingtime measuredat dateintervention opened dateopened opendate
    ts day"""
_ODOMETER = """odometerkm odometer odo odokm odometerreading kilometrage kilométrage kilometerstand kmstand
    compteur compteurkm totalkm odometermiles odometermi mileage"""
_TRIP = "distancekm tripkm tripdistance tripdistancekm distance distancemiles distancemi tripmiles"
_KIND = """kind worktype jobtype ordertype workordertype eventtype maintenancetype interventiontype
    typeintervention auftragsart type typ nature category"""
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
    # An order's number is never taken for event_id: the lines of one order would become one event.
    "maintenance": {
        "wagon_id": _WAGON,
        "time": _each(_TIME),
        "recorded_at": _each(_RECORDED),
        "kind": _each(_KIND),
        "component": _each("component composant organe bauteil komponente subsystem part"),
        "code": _each("code faultcode defectcode damagecode reasoncode repaircode schadcode"),
        "odometer_km": _each(_ODOMETER),
    },
}
DAY_COLUMNS = ("date", "datum", "day", "jour")
CLOCK_COLUMNS = ("time", "heure", "uhrzeit", "zeit", "timeofday")

FILE_NAMES: dict[Table, str] = {
    "maintenance": r"maint|order|repair|work|interv|wartung|auftr",
    "telemetry": r"telem|télém|sensor|reading|odom|mileage|capteur|trip",
    "wagons": r"wag+on|wagen|regist|asset|fleet|vehic|parc|flotte",
}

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

BIRTH = r"built|build|manufactur|construct|commission|in_service|mise_en_service|baujahr|purchase|deliver"
# As of the export, these say what happened to a wagon later than the rows that training looks at.
HINDSIGHT = (
    r"(^|_)(status|statut|state|etat|état|last|next|current|age|retired|scrapped|odometer|mileage)(_|$)"
)
CODES = r"(^|_)(id|code|no|nr|number|type|class|series|serial|category)(_|$)"
NOT_SENSORS = r"(^|_)(id|code|lat|lon|lng|latitude|longitude|index|row|seq|sequence)(_|$)"
