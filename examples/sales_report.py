"""Joins 100,000 rows of a database with an uploaded workbook, and gives back a chart and a workbook.

It needs `pip install '.[data,sql]'`, and writes sales.png and report.xlsx in the current folder.
"""

import io
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from codetools import create_code_tools
from codetools.toolkits import sql_toolkit

REGIONS = ["North", "South", "East", "West"]

# What a model might write, once it has been told of `upload`.
SCRIPT = """
import io
import matplotlib.pyplot as plt
import pandas as pd

orders = pd.DataFrame(await tools.sql.select("select region, month, amount from orders"))
targets = pd.read_excel(io.BytesIO(upload))
report = orders.groupby("region").amount.agg(orders="size", sales="sum").reset_index().merge(targets, on="region")
report["share"] = report.sales / report.target
report = report.round(2)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained", num="sales")
monthly = orders.pivot_table(index="month", columns="region", values="amount", aggfunc="sum") / 1000
monthly.plot(ax=left, title="Sales by month", ylabel="thousands", xticks=range(1, 13), ylim=0)
left.legend(loc="lower center", ncols=4, frameon=False)
bars = right.barh(report.region, report.share * 100, color=[line.get_color() for line in left.lines])
right.bar_label(bars, fmt="%.0f%%", label_type="center", color="white", weight="bold")
right.axvline(100, color="black", linestyle="--")
right.set(title="Share of the year's target", xlabel="percent")

report.to_excel(book := io.BytesIO(), index=False)
xlsx = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
workbook = {"type": "file", "name": "report.xlsx", "mime_type": xlsx, "data": book.getvalue()}
return {"orders": len(orders), "report": report, "chart": figure, "workbook": workbook}
"""


def make_database(path: Path) -> None:
    random = np.random.default_rng(1)
    region, month = random.choice(4, 100_000, p=[0.34, 0.28, 0.22, 0.16]), random.integers(1, 13, 100_000)
    amount = random.gamma(2, 20, 100_000) * (1 + 0.25 * np.sin(month / 2 + region))
    with closing(sqlite3.connect(path)) as connection:
        orders = pd.DataFrame({"region": np.take(REGIONS, region), "month": month, "amount": amount.round(2)})
        orders.to_sql("orders", connection, index=False)


def make_upload() -> bytes:
    targets = pd.DataFrame({"region": REGIONS, "target": [1_250_000, 1_200_000, 800_000, 750_000]})
    targets.to_excel(book := io.BytesIO(), index=False)
    return book.getvalue()


with tempfile.TemporaryDirectory() as folder:
    make_database(database := Path(folder, "shop.db"))
    sql = sql_toolkit(f"sqlite:///{database}", max_rows=100_000)
    tools = create_code_tools([sql], packages=["pandas", "matplotlib"])
    with tools, tools.session(inputs={"upload": make_upload()}) as session:
        reply = session.respond_sync("execute_tools", {"code": SCRIPT})
    print(reply.text)  # for the model, with reply.images
    for artifact in reply.result.artifacts:  # for the user
        Path(artifact.name).write_bytes(artifact.data)
