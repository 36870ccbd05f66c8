"""The page itself, in Chromium and Firefox. Opening or using it fails on any script error."""

import shutil

import pytest

from promptopt.report.html.write import html
from tests.browser import Chromium
from tests.cascade.conftest import oracle
from tests.cascade.test_route import route  # noqa: F401 (a fixture)
from tests.conftest import add_rule, git
from tests.corpora import FALSE_FRIEND, SYMPTOMS, labeller, posts, rows_of, write_rows
from tests.fake_server import Reply
from tests.linking import conftest as linking
from tests.report.conftest import PAGE, REASON, errors, score
from tests.review.conftest import fill, of_label, pool

pytestmark = pytest.mark.browser

MARKUP = '</script><!--<script><img src="x.png" onerror="document.title=1"> &amp; {{ 1 }} \\u003c'
ODD_ROWS = [
    ("ar", "😀 شعرت بصداع شديد بعد Zelvo 20", "صداع"),
    ("ja", "𠮷田さんは服用後に頭痛がした。", "頭痛"),
    ("en", f"\u202e{MARKUP}\u2028 \ud83d sore <b>", "sore <b>"),
    ("en", "Calm day. " * 200 + "Then migraine. " + "Calm night. " * 200, "migraine"),
]


def odd_task(cli):
    def row(language, text, phrase):
        span = {"start": text.index(phrase), "end": text.index(phrase) + len(phrase)}
        about = {"id": phrase, "language": language, "author": ""}
        return {"text": text, "spans": [{**span, "type": "symptom"}], **about}

    cli.init("spans")
    add_rule(MARKUP)
    cli("submit", "t", "-m", MARKUP, "--force")
    write_rows("data/dev.jsonl", [*(row(*odd) for odd in ODD_ROWS), *rows_of("spans", "dev")])
    cli("eval", "t")


def test_a_run_can_be_read_and_compared(cli, browser, optimised, report):
    page = report("--test-rows")
    browser.open(PAGE)
    assert browser.each(".card strong")[0] == f"{optimised['test']['after']:.3f}"
    assert len(browser.each("#trajectory .chart .lost")) == len(page["steps"]) - 2
    browser.choose("[name=Against]", "order")
    browser.run(
        "document.querySelector('.point:has(.lost)').dispatchEvent(new Event('mouseenter'))"
    )
    verdict, proposal, *_ = browser.each(".detail p")
    assert verdict.startswith("Rejected: it did not help") and REASON in proposal

    fixed = len(cli.json("diff", "t")["fixed"])
    assert browser.each("#compare h3") == [f"{fixed} dev rows fixed", "0 dev rows broken"]
    assert set(browser.each(".fixed .text mark.predicted")) == {FALSE_FRIEND}
    assert browser.each(".change .after") == [f"Never mark {FALSE_FRIEND}."]
    browser.choose("[name=From]", "v2")
    browser.choose("[name=To]", "v1")
    assert browser.each("#compare h3") == ["0 dev rows fixed", f"{fixed} dev rows broken"]
    assert browser.each(".change .badge") == ["removed"]

    [made] = (line for line in browser.each(".item") if FALSE_FRIEND in line and "Never" in line)
    assert "v2analyst" in made and REASON in made
    assert "from the first version, 1 by the analyst" in browser.text("#prompt .note")
    browser.choose("[name=Split]", "test")
    assert browser.text(".count") == f"{len(errors(page, 'test'))} of 40 test rows are wrong"

    if isinstance(browser, Chromium):  # Only its driver sees requests and can change the scheme.
        assert browser.requests == [PAGE.resolve().as_uri()]
        background = "getComputedStyle(document.body).backgroundColor"
        light = browser.run(background)
        assert browser.open(PAGE, scheme="dark").run(background) != light
        browser.send("Page.printToPDF")
        assert "Start from the labels" in browser.text("#trajectory table") and not browser.faults

    report("--no-text")
    assert "wording left out" in browser.open(PAGE).text("#compare")
    shutil.rmtree("runs")
    report()
    assert "the prediction is not on record" in browser.open(PAGE).text(".fixed")
    shutil.rmtree("data")
    report()
    assert "data cannot be read" in browser.open(PAGE).text("aside")


def test_a_co_author_finds_the_result_the_prompt_and_the_methods(cli, browser, optimised, report):
    report("--test-rows")
    test, usage = optimised["test"], optimised["usage"]
    browser.open(PAGE, width=380, height=640)
    chance = "beyond chance" if optimised["gain_shown"] else "not beyond chance"
    moved = f"from {test['before']:.3f} to {test['after']:.3f}"
    assert browser.text(".result") == f"Test strict F1 rose {moved}; that is {chance}."
    assert browser.each(".result", "node.getBoundingClientRect().bottom")[0] < 320
    assert browser.run("document.documentElement.scrollWidth") <= 380
    assert max(browser.each(".chart, .chart .mark", "node.getBoundingClientRect().right")) <= 380
    spent = browser.text(".card:last-child")
    assert f"{usage['calls']:,} calls" in spent and f"${round(usage['cost'], 4)}" in spent

    methods = browser.text(".methods")
    assert "120 training, 60 development and 40 test texts" in methods and "fake:m" in methods
    assert "4 candidate prompts were tried and 1 accepted" in methods and "version v2" in methods
    assert "{:.3f} (95% CI {:.3f} to {:.3f})".format(test["after"], *test["interval"]) in methods

    sent = cli("show", "t", "--messages").out
    assert browser.each(".sent") == [sent]
    browser.run("void (navigator.clipboard.writeText = async (text) => (window.copied = text))")
    browser.click("#prompt .copy")
    assert (
        browser.run("window.copied") == sent and browser.text("#prompt [role=status]") == "Copied"
    )
    browser.choose("#prompt [name=Version]", "v1")
    assert browser.each(".sent") == [cli("show", "t@v1", "--messages").out]

    browser.focus("#trajectory .chart")
    for key in ("Home", "ArrowRight", "ArrowRight"):
        browser.press(key)
    assert browser.text(".detail").startswith("Rejected")
    browser.focus("[name=Split]")
    browser.press("ArrowDown")
    assert "test rows" in browser.text(".count") and browser.has_focus("[name=Split]")
    browser.choose("[name=Split]", "dev")
    browser.choose("#errors [name=Version]", "v1")
    browser.focus("#errors [name=Next]")
    for _ in range(5):
        browser.press("Enter")
    assert browser.has_focus("#errors [name=Next][aria-disabled]")

    report(task="t@v1")
    assert "candidates" not in browser.open(PAGE).text(".cards")


def test_a_yes_no_page_has_prevalence_and_only_the_filters_that_apply(cli, server, browser, report):
    refused = posts("dev")[0]["text"]
    server.reply = lambda messages, schema: (
        Reply("No.", finish="refused") if refused in str(messages) else labeller(messages, schema)
    )
    cli.init("classify")
    score = cli.json("eval", "t", status=3)
    rows = [row | {"at": f"2026-0{n % 4 + 1}-09"} for n, row in enumerate(pool(800))]
    cli("review", "t", write_rows("labelled.csv", rows), "--random", "--rows", 300, "-o", "s.csv")
    fill("s.csv")
    found = cli.json("prevalence", "t", "labelled.csv", "--checked", "s.csv", "--by", "at")
    report()
    browser.open(PAGE)
    assert browser.each("#errors .facets select", "node.name") == [
        "Version",
        "Category",
        "Language",
    ]
    both = f"F1 is {score['metrics']['f1']:.3f} and the score is {score['score']:.3f}"
    assert both in browser.text("#scores") and "1 row failed" in browser.text("#scores")
    share = f"{round(100 * of_label(found)['share'], 1):g}%"
    assert share in browser.text("#prevalence table") and share in browser.text(".methods")
    assert len(browser.each("#prevalence .chart .diamond")) == 2 + 4
    assert "2026-04" in browser.each("#prevalence .chart text")


def test_scores_by_two_models_each_name_their_own(cli, browser, optimised, report):
    add_rule(f"Know {'; '.join(SYMPTOMS)}.")
    cli("submit", "t", "-m", "Terms", "--model", "fake:other")
    report(task="t@v2")
    assert "fake:m on test, and fake:other on dev" in browser.open(PAGE).text(".about")
    browser.run("dispatchEvent(new Event('beforeprint'))")
    v2 = browser.each("#trajectory tbody tr:nth-child(2) .meta")
    assert v2 == ["strict F1, fake:other", "strict F1, fake:m", "strict F1, fake:m"]


def test_text_in_any_script_stays_text_and_is_marked_in_its_place(cli, browser, report):
    odd_task(cli)
    report()
    browser.open(PAGE)
    texts = "#errors .row .text"
    assert browser.each(texts)[:3] == [text for _, text, _ in ODD_ROWS[:3]]
    assert browser.each(f"{texts} mark.gold")[:4] == [phrase for *_, phrase in ODD_ROWS]
    assert browser.each(texts, "[node.lang, getComputedStyle(node).direction]")[:2] == [
        ["ar", "rtl"],
        ["ja", "ltr"],
    ]
    assert len(browser.each(texts)[3]) < 400
    browser.focus("#errors button.plain")
    browser.press("Enter")
    assert browser.each(texts)[3] == ODD_ROWS[3][1] and browser.has_focus(texts)
    for typed, marked in (
        ("  ＺＥＬＶＯ   ２０ ", "Zelvo 20"),
        ("服用", "服用"),
        ("thén mi", "Then mi"),
    ):
        browser.type("[name=Search]", typed)
        assert len(browser.each(texts)) == 1 and "".join(browser.each("mark.found")) == marked
    assert browser.text("#prompt").count(MARKUP) == 3  # As sent, as a rule, and as its reason.
    assert not browser.each("img")


def test_the_policy_stops_a_script_that_is_not_the_pages_own(cli, browser, report):
    cli.init("classify")
    report()
    assert "No dev score is on record" in browser.open(PAGE).text("aside")
    foreign = "<script>window.ran = 1</script>"
    PAGE.write_text(PAGE.read_text("utf-8") + foreign, "utf-8")
    assert browser.open(PAGE, allow_faults=True).run("window.ran") is None
    PAGE.write_text(foreign)
    assert browser.open(PAGE).run("window.ran") == 1


def test_ten_thousand_errors_are_filtered_and_drawn_a_page_at_a_time(cli, browser, report):
    cli.init("spans")
    cli("eval", "t")
    page, numbers = report(), range(10_000)
    score(page, "dev").update(errors=[*numbers], rows=20_000)
    page["rows"]["dev"] = {
        n: {"text": f"Post {n}.", "language": ("en", "de")[n % 2], "spans": []} for n in numbers
    }
    boundary, missed = ["boundary", "drug", "drug"], ["false_negative", "symptom", ""]
    page["errors"]["dev"] = [
        {
            "row": n,
            "mistakes": [boundary, missed] if n % 5 else [["boundary", "symptom", "symptom"]],
        }
        for n in numbers
    ]
    PAGE.write_text(html(page), encoding="utf-8")
    browser.open(PAGE)
    assert browser.text(".count") == "10,000 of 20,000 dev rows are wrong"
    assert browser.run("document.querySelectorAll('*').length") < 2000
    for facet, value, left in (
        ("Category", "boundary", "wrong"),
        ("Type", "symptom", "leave 2,000"),
        ("Language", "de", "leave 1,000"),
    ):
        browser.choose(f"[name={facet}]", value)
        assert browser.text(".count").endswith(left)
    browser.click("#errors [name=Next]")
    assert browser.each("#errors .text")[0] == "Post 105."
    browser.type("[name=Search]", "POST 9995")
    assert browser.each("#errors .text") == ["Post 9995."]


def test_a_cascade_and_a_changed_instruction_are_drawn(cli, browser, route, report):  # noqa: F811
    fit = route(oracle, "route.share=0.1")["stages"]["route"]
    [cascade] = report()["cascades"]
    browser.open(PAGE)
    assert len(browser.each("#cascade .chart .dot")) == len(cascade["curve"])
    assert f"is {fit['routed']:.3f}" in browser.text("#cascade")
    assert browser.each(".change ins") == ["FIRST"] and "curve" in browser.text(".after pre")
    report(task="t@v1")
    assert "not trained" in browser.open(PAGE).text("#cascade")


def test_a_link_error_shows_its_mention_and_both_terms(cli, browser, report):
    cli("init", "t", *linking.write_corpus(train=4), *linking.SPELLING)
    cli("train", "t")
    _, gold, predicted, *_ = errors(report())[0]["mistakes"][0]
    browser.open(PAGE)
    assert linking.right_name(browser.each("#errors mark.mention")[0]) == gold
    assert browser.each("#errors .side b")[:2] == [gold, predicted]


def test_a_squashed_history_and_a_task_with_no_rows_still_give_a_page(
    cli, browser, optimised, report
):
    git("reset", git("commit-tree", "HEAD^{tree}", "-m", "Squash"))
    report()
    assert "no longer holds the files of v1" in browser.open(PAGE).text("aside")
    assert "dev rows fixed" in browser.text("#compare") and REASON in browser.text("#prompt")

    cli("init", "terms", *linking.write_terms(), *linking.SPELLING)
    report(task="terms")
    assert browser.open(PAGE).each("h2") == ["Trajectory"]
    assert "no labelled dev rows" in browser.text("aside")
