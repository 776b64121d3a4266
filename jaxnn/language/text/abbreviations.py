"""English abbreviations and units, and how each is said in full."""

from jaxnn.language.text.case import fold
from jaxnn.language.text.tokens import strip


def _table(text: str) -> dict[str, list[str]]:
    """From entries such as `kg kgs: kilogram(s), kilo(s);`. A plural comes before its singular."""
    table: dict[str, list[str]] = {}
    for entry in text.split(";"):
        forms, _, readings = entry.partition(":")
        phrases = [
            " ".join(phrase.replace("(s)", ending).split())
            for phrase in readings.split(",")
            for ending in ("s", "")
        ]
        table |= {form: list(dict.fromkeys(phrases)) for form in forms.split()}
    return table


_UNITS = _table("""
    km: kilometer(s); cm: centimeter(s); mm: millimeter(s); nm: nanometer(s); mi: mile(s);
    µm μm: micrometer(s), micron(s); ft: feet, foot; yd yds: yard(s); kg kgs: kilogram(s), kilo(s);
    mg: milligram(s); µg μg mcg: microgram(s); lb lbs: pound(s); oz: ounce(s); ml: milliliter(s);
    tsp: teaspoon(s); tbsp: tablespoon(s); ms: millisecond(s), miz; sec secs: second(s);
    min mins: minute(s); hr hrs: hour(s); wk wks: week(s); yr yrs: year(s);
    mph: mile(s) per hour, miles an hour; km/h kph kmh: kilometer(s) per hour, kilometers an hour;
    m/s: meter(s) per second; rpm: revolutions per minute; bpm: beats per minute;
    m² m2: square meter(s), meters squared; km² km2: square kilometer(s); cm²: square centimeter(s);
    m³ m3: cubic meter(s); kb: kilobyte(s); mb: megabyte(s), meg(s); gb: gigabyte(s), gig(s);
    tb: terabyte(s); mbps: megabits per second; hz: hertz; khz: kilohertz; mhz: megahertz;
    ghz: gigahertz; db: decibel(s); kw: kilowatt(s); mw: megawatt(s); kwh: kilowatt hour(s);
    kcal: calorie(s); hp: horsepower; bn: billion; usd: dollar(s); eur: euro(s); gbp: pound(s);
    °c ºc ℃: degree(s) celsius, degree(s), degrees centigrade, celsius, degrees c;
    °f ºf ℉: degree(s) fahrenheit, degree(s), fahrenheit, degrees f;
    °n: degrees north; °s: degrees south; °e: degrees east; °w: degrees west
""")
# These are letters or words in their own right, unless a number comes before them.
_SHORT_UNITS = _table("""
    m: meter(s), million, minute(s); g: gram(s); l: liter(s); s: second(s); h: hour(s);
    in: inches, inch; k: thousand; v: volt(s); w: watt(s); x: times, by; t: ton(s); ha: hectare(s);
    c: degrees celsius, celsius, cents; f: degrees fahrenheit, fahrenheit; p: pence; gal: gallon(s)
""")
# Where the same letters in lower case are a word, the key has a capital.
_ABBREVIATIONS = _UNITS | _table("""
    e.g eg: for example, for instance; i.e ie: that is, in other words; cf: compare, see;
    etc &c: et cetera, and so on; vs: versus; viz: namely; approx: approximately;
    a.k.a aka: also known as; asap: as soon as possible; w/: with; w/o: without; c/o: care of;
    n/a: not applicable; mr: mister; mrs: missus; dr: doctor, drive; Prof: professor;
    st: saint, street; mt: mount; jr: junior; sr: senior; capt: captain; sgt: sergeant;
    lt: lieutenant; Ave: avenue; rd: road; blvd: boulevard; hwy: highway; dept: department;
    govt: government; Inc: incorporated; ltd: limited; Corp: corporation; bros: brothers;
    sq: square; pp: pages; nr nº №: number; Jan: january; feb: february; Mar: march; apr: april;
    Jun: june; jul: july; aug: august; sep sept: september; oct: october; nov: november;
    dec: december; Mon: monday; tue tues: tuesday; Wed: wednesday; thu thur thurs: thursday;
    fri: friday; Sat: saturday; Sun: sunday
""")
# These are abbreviations only before a full stop.
_DOTTED = _table("""
    no: number; nos: numbers; p: page; fig: figure; figs: figures; vol: volume; ch chap: chapter;
    sec: section; eq: equation; ed: edition, editor; v: versus, verse; c ca: circa, about;
    co: company, county; gen: general; col: colonel; gov: governor; sen: senator; rev: reverend;
    rep: representative; pres: president; hon: honorable; prof: professor; ft: fort; ave: avenue;
    apt: apartment; inc: incorporated; corp: corporation; univ: university; tel: telephone;
    ext: extension; est: established, estimated; max: maximum; min: minimum; avg: average;
    misc: miscellaneous; esp: especially; incl: including; jan: january; mar: march; jun: june
""")
UNITS = _UNITS | _SHORT_UNITS  # All that may be written up against a number, as in 5kg.
_SCALES = "thousand", "million", "billion", "trillion"


def expansions(token: str, after_number: bool = False) -> list[str]:
    """The phrases that a token may stand for, the likeliest first.

    >>> expansions("(e.g.,"), expansions("No."), expansions("no"), expansions("g", True)
    (['for example', 'for instance'], ['number'], [], ['grams', 'gram'])
    """
    dotted = strip(token, keep="./")
    written = dotted.removesuffix(".")
    word = fold(written)
    phrases = _ABBREVIATIONS.get(written) or _ABBREVIATIONS.get(word, [])
    if written != dotted:
        phrases = phrases + _DOTTED.get(word, [])
    if after_number and word in _SCALES:  # As in "$5 million".
        return [f"{word} {currency}" for currency in ("dollars", "pounds", "euros")]
    return phrases + _SHORT_UNITS.get(word, []) if after_number else phrases
