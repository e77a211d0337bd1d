"""Write a synthetic shop export, orders.csv and products.csv, to the current directory."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

# The first two products of a department are often bought in one order.
DEPARTMENTS = {
    "Pantry": ["Pasta", "Tomato sauce", "Olive oil", "Rice", "Flour", "Honey", "Lentils"],
    "Coffee": ["Coffee beans", "Paper filters", "Grinder", "Mug", "Kettle", "Syrup", "Scale"],
    "Garden": ["Flower pot", "Potting soil", "Trowel", "Hose", "Gloves", "Shears", "Sun hat"],
    "Pets": ["Cat food", "Cat litter", "Collar", "Brush", "Bowl", "Toy mouse", "Carrier"],
}
PRODUCTS = [(title, name) for name, titles in DEPARTMENTS.items() for title in titles]
SKUS = {title: f"P{index:02}" for index, (title, _) in enumerate(PRODUCTS, 1)}
CUSTOMER_COUNT, ORDER_COUNT, DAY_COUNT = 200, 1200, 90
FIRST_DAY = datetime(2025, 4, 1)
RISING_TITLE = "Sun hat"  # it sells only in the last week


def generate_lines(rng):
    for order in range(ORDER_COUNT):
        customer, day = rng.randrange(CUSTOMER_COUNT), order * DAY_COUNT / ORDER_COUNT
        favorite = list(DEPARTMENTS)[customer % len(DEPARTMENTS)]
        titles = DEPARTMENTS[favorite if rng.random() < 0.85 else rng.choice(list(DEPARTMENTS))]
        cart = [titles[2 + customer // 4 % 4]] if rng.random() < 0.6 else [rng.choice(titles)]
        cart += titles[:2] if rng.random() < 0.3 else []
        cart = [title for title in cart if title != RISING_TITLE]
        cart += [RISING_TITLE] if day > DAY_COUNT - 7 and rng.random() < 0.4 else []
        time = FIRST_DAY + timedelta(days=day)
        for title in dict.fromkeys(cart):
            invoice, quantity = 500_000 + order, rng.randint(1, 3)
            yield invoice, SKUS[title], quantity, f"{time:%Y-%m-%d %H:%M}", 1000 + customer
            if rng.random() < 0.03:
                later = f"{time + timedelta(minutes=30):%Y-%m-%d %H:%M}"
                yield f"C{invoice}", SKUS[title], -quantity, later, 1000 + customer


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def main(directory):
    rng = random.Random(1)
    header = "InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "CustomerID"
    write_csv(directory / "orders.csv", header, generate_lines(rng))
    rows = [(SKUS[t], t, name, rng.randint(2, 40), t != "Hose") for t, name in PRODUCTS]
    write_csv(directory / "products.csv", ("sku", "title", "category", "price", "in_stock"), rows)
    results = (SKUS[title] for title in ("Hose", "Mug", "Rice", "Bowl", "Kettle"))
    (directory / "results.txt").write_text("\n".join([*results, "P99", ""]))


if __name__ == "__main__":
    main(Path())
