"""The little English that ranking knows, as tables."""

# Grammar and courtesy. They still count a little, because `log_in` and `log_out` differ in nothing else.
FILLER = frozenset(
    """
    a about above after again all also am an and any anything are as at be because been before being below between both
    but by can could d did do does doing don down during each either else few for from further had has have having he
    hello her here hers hey hi him his how i if in into is it its itself just kindly let like ll m may me might mine
    more most much must my myself need no nor not of off on once only onto or other our ours out over own please re
    really s same shall she should so some something such t than thank thanks that the their theirs them then there
    these they this those through to too under until up upon us ve very via want was we were what when where whether
    which while who whom whose why will wish with within without would you your yours
    """.split()
)

# Words that frame a request ("help me see ...") more often than they name its subject.
LIGHT = frozenset(
    """
    able ask asking come get give go going help know look looking provide say see take tell think try trying use using
    assist assistance tool tools
    """.split()
)

# Words that people and API authors use for one another. A line is a group, and a word may stand in several.
SYNONYMS = tuple(
    line.split()
    for line in """
    get fetch retrieve obtain
    find search lookup query
    create make generate build
    add insert append attach
    start begin launch
    delete drop revoke
    rename edit update
    write save store
    read load open
    update edit modify change
    delete remove erase
    run execute launch
    stop cancel terminate kill
    show display view
    calculate compute
    convert transform
    check verify validate
    buy purchase shop
    book reserve reservation
    recommend suggest
    folder directory dir
    image picture photo
    movie film
    song music
    price cost
    email mail
    info information detail
    config configuration setting
    db database
    repo repository
    doc document documentation
    url link website webpage
    chart graph plot diagram
    latest recent newest
    compare diff difference
    copy duplicate clone
    count total number
    id identifier
    error failure exception
    issue bug ticket
    hook webhook
    task todo
    person people individual user
    company business organization
    phone telephone mobile
    message sms
    spreadsheet excel sheet
    slide presentation powerpoint
    shell terminal command
    scrape crawl fetch
    paper article publication
    news headline
    calendar schedule appointment
    weather forecast
    hotel accommodation lodging
    flight airline
    car vehicle
    restaurant eat dining
    recipe cook
    food meal
    listen play
    song track
    stock ticker equity
    money currency
    pay payment
    job career
    advice guidance
    multiply multiplication product
    add sum plus
    subtract minus
    divide quotient
    average mean
    """.strip().splitlines()
)

# The action that each verb asks for, in a query and in a tool's name.
ACTIONS = {
    verb: action
    for action, verbs in {
        "read": "get fetch retrieve list show read find search lookup view inspect describe download browse query",
        "create": "create add make insert append upload post register attach publish",
        "update": "update edit modify change set rename replace patch put",
        "delete": "delete remove erase drop destroy revoke withdraw clear prune purge",
    }.items()
    for verb in verbs.split()
}
SEARCHING = frozenset("search find lookup".split())
LISTING = frozenset("list all".split())

# The last words of the parameters that identify a thing.
ID_WORDS = frozenset("id ids uuid uid guid gid sid arn uri uris sha index".split())
NAME_WORDS = frozenset("name slug number key".split())
