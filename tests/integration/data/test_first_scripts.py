"""Scripts that a model wrote from notebook habit run at the first try, and give their charts."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

pytestmark = pytest.mark.long

SECTIONS = Path(__file__).with_name("first_scripts.txt").read_text(encoding="utf-8").split("\n## ")[1:]
SCRIPTS = dict(section.split("\n", 1) for section in SECTIONS)
WITH_OS = "How large are the uploads? 0"


def saved(save, **options):
    save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def make_uploads():
    import docx

    random = np.random.default_rng(0)
    sales = pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 366, 400), unit="D"),
            "region": random.choice(["North", "South", "East", "West"], 400),
            "product": random.choice(["Lamp", "Desk", "Chair"], 400),
            "customer_id": random.integers(1, 31, 400),
            "price": random.uniform(5, 90, 400).round(2),
            "returned": random.random(400) < 0.2,
        }
    )
    sales["units"] = random.poisson(30 * np.exp(-0.02 * sales.price)) + 1
    sales["revenue"] = (sales.units * sales.price).round(2)
    customers = pd.DataFrame([{"customer_id": n, "name": f"Firm {n}", "credit": n * 100} for n in range(1, 31)])
    events = [{"time": f"2024-07-{n % 28 + 1:02}T{n * n % 24:02}:00:00Z", "user": {"id": n}} for n in range(60)]
    brief = docx.Document()
    brief.add_heading("Goals")
    brief.add_paragraph("Sell more lamps.")
    return {
        "sales.csv": sales.to_csv(index=False).encode(),
        "customers.xlsx": saved(customers.to_excel, index=False),
        "events.json": json.dumps(events).encode(),
        "survey_jp.csv": "回答,点\n満足,5\n不満,1\n満足,4\n".encode("shift_jis"),
        "orders.xml": b'<all><order id="1"><total>2.5</total></order><order id="2"><total>4</total></order></all>',
        "export.csv": "Name ;Amount\nA;1\nB;2;3\nA;1\nC;\n".encode("utf-8-sig"),
        "reviews.txt": b"The lamp is bright\nA bright warm lamp\nDelivery was late\nLate and slow delivery\n",
        "brief.docx": saved(brief.save),
        "logo.png": saved(Image.radial_gradient("L").save, format="PNG"),
    }


@pytest.fixture(scope="module")
def uploads():
    return make_uploads()


def test_the_one_that_imports_os_is_told_what_it_can_import(with_libraries, uploads):
    assert "Scripts can import" in with_libraries().execute_sync(SCRIPTS[WITH_OS], files=uploads).text


@pytest.mark.parametrize("task", [task for task in SCRIPTS if task != WITH_OS])
def test_a_first_script_runs(with_libraries, uploads, task):
    result = with_libraries().execute_sync(SCRIPTS[task], files=uploads)
    assert result.ok and "was looked for" not in result.text, result.text
    images = [Image.open(io.BytesIO(each.data)) for each in result.artifacts if each.mime_type == "image/png"]
    assert len(images) == int(task.split()[-1])
    assert all(len(image.convert("L").getcolors()) > 10 for image in images)
