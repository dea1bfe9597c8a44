"""What the demo shop sells, where, and to what kinds of customer."""

from typing import NamedTuple


class Category(NamedTuple):
    family: str
    name: str
    peak_month: int
    season: float
    """How far demand swings about its mean over a year, from 0 to 1."""
    return_rate: float
    prices: dict[str, float]


class CustomerType(NamedTuple):
    name: str
    share: float
    orders_a_year: float
    lines_an_order: float
    years_active: float
    premium_taste: float
    """Above 0 for those who prefer dear brands, and below for cheap ones."""
    sale_appetite: float
    favourite_family: str


# fmt: off
CATEGORIES = (
    Category("Kitchen", "Coffee and tea", 12, 0.25, 0.01, {
        "Espresso maker": 69, "Coffee beans": 11, "Grinder": 42, "Teapot": 24, "Green tea": 6}),
    Category("Kitchen", "Cookware", 11, 0.2, 0.03, {
        "Frying pan": 35, "Spatula": 7, "Chef's knife": 48, "Cutting board": 19, "Stock pot": 44}),
    Category("Kitchen", "Baking", 12, 0.55, 0.02, {
        "Cake tin": 14, "Baking paper": 4, "Mixing bowl": 16, "Whisk": 8}),
    Category("Home", "Bedding", 1, 0.3, 0.07, {
        "Duvet": 79, "Duvet cover": 39, "Pillow": 25, "Wool blanket": 58}),
    Category("Home", "Lighting", 11, 0.45, 0.05, {
        "Desk lamp": 34, "Light bulb": 5, "Candle": 9, "String lights": 17}),
    Category("Outdoor", "Garden", 5, 0.85, 0.02, {
        "Plant pot": 12, "Potting soil": 8, "Herb seeds": 3, "Watering can": 18, "Hose": 29}),
    Category("Outdoor", "Camping", 7, 0.8, 0.05, {
        "Tent": 149, "Sleeping bag": 64, "Head torch": 21, "Camping stove": 45, "Gas canister": 7}),
    Category("Clothing", "Knitwear", 12, 0.7, 0.16, {
        "Jumper": 55, "Scarf": 22, "Gloves": 18, "Wool socks": 9}),
    Category("Clothing", "Summer wear", 6, 0.8, 0.14, {
        "T-shirt": 15, "Shorts": 26, "Sun hat": 19, "Sandals": 38}),
    Category("Electronics", "Audio", 12, 0.35, 0.08, {
        "Headphones": 89, "Speaker": 59, "Turntable": 179, "Audio cable": 9}),
    Category("Electronics", "Photo", 7, 0.2, 0.07, {
        "Instant camera": 85, "Film pack": 13, "Photo album": 16, "Tripod": 32}),
)

BRANDS = {"Everyday": 0.7, "Maple": 1.0, "Northlight": 1.6}
"""Each brand's prices, relative to the usual."""

BOUGHT_TOGETHER = {
    "Espresso maker": "Coffee beans", "Teapot": "Green tea", "Frying pan": "Spatula",
    "Chef's knife": "Cutting board", "Cake tin": "Baking paper", "Duvet": "Duvet cover",
    "Desk lamp": "Light bulb", "Plant pot": "Potting soil", "Tent": "Sleeping bag",
    "Camping stove": "Gas canister", "Scarf": "Gloves", "Turntable": "Speaker",
    "Instant camera": "Film pack",
}

CUSTOMER_TYPES = (
    CustomerType("loyal", 0.14, 15, 3.4, 9, 0.3, 0.1, "Kitchen"),
    CustomerType("big spender", 0.06, 7, 4.5, 5, 1.6, 0.0, "Electronics"),
    CustomerType("bargain hunter", 0.2, 6, 2.6, 3, -1.4, 2.5, "Clothing"),
    CustomerType("outdoors", 0.15, 5, 2.8, 4, 0.2, 0.3, "Outdoor"),
    CustomerType("occasional", 0.45, 1.6, 1.7, 1.2, -0.2, 0.6, "Home"),
)

CITIES = (
    ("USA", "CA", "Los Angeles", 14), ("USA", "CA", "San Francisco", 9),
    ("USA", "CA", "San Diego", 5), ("USA", "OR", "Portland", 6), ("USA", "WA", "Seattle", 8),
    ("USA", "NY", "New York", 15), ("USA", "NY", "Buffalo", 2), ("USA", "IL", "Chicago", 9),
    ("USA", "IL", "Springfield", 1), ("USA", "MO", "Springfield", 1), ("USA", "MO", "St. Louis", 3),
    ("USA", "TX", "Austin", 6), ("USA", "TX", "Houston", 6), ("Canada", "BC", "Vancouver", 5),
    ("Canada", "ON", "Toronto", 7), ("Canada", "QC", "Montréal", 4),
)
"""Country, state, city, and relative number of customers."""
# fmt: on
