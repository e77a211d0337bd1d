"""The page, in headless Chromium."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import howdah

from helpers.inputs import FILMS, RATINGS
from helpers.serving import run_server

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = [
    pytest.mark.xdist_group("page"),
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH"),
]
OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
MARKUP = "<img src=x onerror=alert(1)> " + "W" * 80
TOKEN = "a-token-of-enough-length"


@pytest.fixture(scope="module")
def model():
    return howdah.fit(
        RATINGS,
        catalog=pl.read_csv(FILMS).with_columns(pl.col("title").replace("Mob City", MARKUP)),
    )


@pytest.fixture(scope="module")
def site(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    model.save(directory / "model")
    with (
        run_server(directory, "model", "--workers", 1, HOWDAH_TOKEN=TOKEN) as server,
        sync_playwright() as playwright,
    ):
        yield (
            server.url,
            playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_ARGUMENTS),
        )


@pytest.fixture
def page(site):
    url, browser = site
    page, violations = browser.new_page(), []
    expect.set_options(timeout=30_000)
    page.on("pageerror", lambda error: violations.append(error))
    page.on("dialog", lambda dialog: violations.append(dialog))
    page.on(
        "request", lambda request: request.url.startswith(url) or violations.append(request.url)
    )
    page.goto(url)
    page.get_by_label("Token", exact=True).fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#list-note")).to_have_text("For user 1")
    yield page
    page.close()
    assert not violations


def expect_titles(page, selector, frame):
    expect(page.locator(f"{selector} .link")).to_have_text(frame["title"].to_list())


def test_a_users_history_list_reasons_and_category(page, model):
    page.get_by_label("User", exact=True).fill("42")
    page.get_by_role("button", name="Show").click()
    lists = model.recommend(users=[42], explain=True)
    expect_titles(page, "#history", model.history(42))
    expect_titles(page, "#list", lists)
    expect(page.locator("#list .detail").first).to_have_text(
        "Because: " + "; ".join(lists["because"][0])
    )
    page.get_by_label("Category").select_option("Western")
    expect_titles(page, "#list", model.recommend(users=[42], category="Western"))
    page.get_by_label("User", exact=True).fill("nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text('no user "nobody"')


def test_new_user_flow_works_by_keyboard(page, model):
    keyboard = page.keyboard
    page.get_by_role("button", name="A user").focus()
    for key in ("Tab", "Enter", "Tab"):
        keyboard.press(key)
    keyboard.type("penguin finale")
    expect(page.locator("#search-results .link")).to_have_text(["Penguin Pals: The Finale"])
    keyboard.press("Enter")
    expect(page.locator(".favorite-toggle")).to_be_focused()
    keyboard.press("Space")
    expect_titles(page, "#list", model.recommend(history=[78]))
    keyboard.press("Shift+Tab")
    keyboard.press("Enter")
    expect_titles(page, "#neighbors", model.similar([78], 8))
    keyboard.press("Escape")
    expect(page.locator("#item")).to_be_hidden()


def search_with_delayed_reply(page, first_query, second_query):
    """Search twice, and suspend the second request. Return the function that resumes it."""
    page.get_by_role("button", name="A newcomer", exact=True).click()
    page.get_by_label("Search titles").fill(first_query)
    expect(page.locator("#search-results .link").filter(has_not_text=first_query)).to_have_count(0)
    expect(page.locator("#search-results .link").first).to_be_visible()
    pending_routes = []
    page.route("**/search?*", lambda route: pending_routes.append(route), times=1)
    page.get_by_label("Search titles").fill(second_query)
    while not pending_routes:
        page.wait_for_timeout(10)
    return pending_routes[0].continue_


def test_enter_waits_for_the_latest_search_results(page, model):
    resume_request = search_with_delayed_reply(page, "dragon", "penguin finale")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Search titles")).to_be_focused()
    resume_request()
    expect(page.get_by_label("Favourite: Penguin Pals: The Finale")).to_be_focused()
    page.keyboard.press("Space")
    expect_titles(page, "#list", model.recommend(history=[78]))


def test_typing_after_enter_keeps_the_focus(page):
    resume_request = search_with_delayed_reply(page, "dragon", "penguin")
    page.keyboard.press("Enter")
    page.keyboard.type(" finale")
    resume_request()
    expect(page.locator("#search-results .link")).to_have_text(["Penguin Pals: The Finale"])
    expect(page.get_by_label("Search titles")).to_be_focused()


@pytest.mark.parametrize(
    "name", ["Penguin Pals: The Finale", "Favourite: Penguin Pals: The Finale"]
)
def test_a_late_reply_leaves_the_focus_on_its_button(page, name):
    resume_request = search_with_delayed_reply(page, "penguin", "penguin finale")
    button = page.locator("#search-results").get_by_role("button", name=name, exact=True)
    button.focus()
    resume_request()
    expect(page.locator("#search-results .link")).to_have_count(1)
    expect(button).to_be_focused()


def test_markup_in_a_title_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 720})
    page.get_by_role("button", name="A newcomer", exact=True).click()
    page.get_by_label("Search titles").fill("onerror")
    expect(page.locator("#search-results .link")).to_have_text([MARKUP])
    page.locator(".favorite-toggle").click()
    expect(page.locator("#list .detail").first).to_contain_text(MARKUP)
    page.locator("#search-results .link").click()
    expect(page.locator("#item-heading")).to_have_text(MARKUP)
    assert page.locator("img").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
