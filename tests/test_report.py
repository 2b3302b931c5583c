from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from toys import offline, toy

import semisup
from semisup import Classifier

HOSTILE = '<script>alert("x")</script><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    def __init__(self, model, X, folder, **options):
        super().__init__()
        self.tags, self.parts = [], []
        semisup.write_report(model, X, folder / "report.html", **options)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join(self.parts)

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, text):
        self.parts.append(text)


@pytest.mark.parametrize("kind", ["tables", "text", "images"])
def test_the_page_has_its_sections_and_needs_no_other_file(kind, tmp_path):
    X, y, _ = toy(kind)
    page = Page(Classifier(random_state=0, **offline(kind)).fit(X, y), X, tmp_path)
    order = [
        "90% interval",
        "labels alone give",
        "What was chosen",
        "A map",
        "Classes",
        "surest",
        "least sure",
        "look wrong",
    ]
    assert sorted(order, key=page.text.index) == order
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 24 * (kind == "images")
    assert all(source.startswith("data:image/") for source in sources)


def test_users_text_stays_text(tmp_path):
    X, y, _ = toy("tables")
    frame = pd.DataFrame(X).add_prefix(HOSTILE).assign(kind=HOSTILE)
    labels = [None if label < 0 else f"{HOSTILE}{label}" for label in y]
    page = Page(Classifier().fit(frame, labels), frame, tmp_path, names=[f'">{HOSTILE}'] * 90)
    assert HOSTILE in page.text
    assert not {"script", "img"} & {name for name, _ in page.tags}


def test_too_few_labels_are_said_to_be_too_few(tmp_path):
    X, y, _ = toy("tables", labels=2)
    assert "too few labels to tell" in Page(Classifier().fit(X, y), X, tmp_path).text


def test_a_named_method_shows_its_test_score_curves_flips_and_warnings(tmp_path):
    X, y, truth = toy("images")
    with pytest.warns(UserWarning, match="No unlabelled row"):
        model = Classifier(semisup.methods.FixMatch(threshold=2, flip=True), steps=30).fit(X, y, test=(X, truth))
    page = Page(model, X, tmp_path)
    for expected in (
        "of 78 test rows",
        "12 more are also labelled training rows",
        "Majority baseline",
        "Recall",
        "linear model on the labels alone",
        "mask rate",
        "Flips used",
        "No unlabelled row was used",
    ):
        assert expected in page.text


def test_a_test_set_gives_auto_a_measured_verdict(tmp_path):
    (X, y, _), (new, _, truth) = toy("tables"), toy("tables", seed=1)
    model = Classifier().fit(X, y, test=(new, truth))
    assert "Measured on 90 test rows" in Page(model, X, tmp_path).text
    assert model.training_["findings"]["test_estimate"]["accuracy"] == pytest.approx(model.score(new, truth), abs=1e-4)


@pytest.mark.parametrize("name", ["auto", "poisson"])
def test_odd_data_still_gets_a_page(name, tmp_path):
    for X, y in [(np.zeros((70, 1)), [0, 1] * 10 + [None] * 50), (np.eye(2), [0, 1]), toy("tables")[::2]]:
        assert "Classes" in Page(Classifier(name).fit(X, y), X, tmp_path).text


def test_names_go_by_position_and_there_is_one_for_each_row(tmp_path):
    X, y, _ = toy("tables")
    model, names = Classifier("self-training", random_state=0).fit(X, y), [f"item {row}" for row in range(len(X))]
    shuffled = pd.Series(names, index=np.arange(len(X))[::-1])
    assert Page(model, X, tmp_path, names=shuffled).text == Page(model, X, tmp_path, names=names).text
    with pytest.raises(ValueError, match="names has 89"):
        semisup.write_report(model, X, tmp_path / "report.html", names=names[1:])


def test_a_few_rows_without_an_error_are_not_called_perfect(tmp_path):
    X, y, _ = toy("tables")
    model = Classifier(random_state=0).fit(X, y)
    estimate = model.training_["findings"]["estimate"]
    assert estimate["accuracy"] == 1
    assert f"probably right at least {estimate['interval'][0]:.0%} of the time" in Page(model, X, tmp_path).text
