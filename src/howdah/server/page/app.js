// Titles and ids reach the page only as text nodes, never as markup.

const getElement = (id) => document.getElementById(id);
const state = { user: null, favorites: new Map(), isNewUser: false, openItem: null, pendingSearch: null };
const integerFormat = new Intl.NumberFormat("en");
const compactFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child));
  return node;
}

async function fetchJson(path, parameters = {}, method = "GET") {
  const entries = Object.entries(parameters).filter(([, value]) => value != null);
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await (method === "GET"
    ? fetch(`${path}?${new URLSearchParams(entries)}`, { headers })
    : fetch(path, { method, headers, body: JSON.stringify(Object.fromEntries(entries)) }));
  if (response.status === 401 && !getElement("sign-in").open) getElement("sign-in").showModal();
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}

// Responses can arrive out of order, so only that of the latest request is rendered.
function createLatestLoader(load, render) {
  let latestRequestId = 0;
  return async (...args) => {
    const requestId = ++latestRequestId;
    try {
      const response = await load(...args);
      if (requestId === latestRequestId) render(response, ...args);
    } catch (error) {
      if (requestId === latestRequestId) showError(error instanceof TypeError ? "The server does not answer." : error.message);
    }
  };
}

function showError(message) {
  getElement("error").textContent = message;
  getElement("error").hidden = !message || getElement("sign-in").open;
}

const getCategory = () => (getElement("category").value ? [getElement("category").value] : null);

function createItemRow(item, { before, detail, after }) {
  const link = createElement("button", { className: "link", type: "button", onclick: () => openItem(item) }, item.title);
  link.dataset.item = item.item;
  const categories = createElement("span", { className: "categories" }, item.categories.slice(0, 3).join(" · "));
  return createElement("li", {}, before, createElement("div", { className: "body" }, link, categories, detail), after);
}

// If the focused button is replaced, the focus moves to the new button for the same item.
function replaceRows(id, rows, emptyText) {
  const focused = document.activeElement;
  getElement(id).replaceChildren(...(rows.length ? rows : [createElement("li", { className: "empty" }, emptyText)]));
  if (focused.isConnected) return;
  const sameClassButtons = [...getElement(id).getElementsByClassName(focused.className)];
  sameClassButtons.find((button) => button.dataset.item === focused.dataset.item)?.focus();
}

function createReason(item) {
  if (item.fill) return createElement("div", { className: "detail" }, "Popular with everyone");
  if (!item.because.length) return null;
  const titles = item.because.flatMap((reason, index) => [
    index ? "; " : "",
    reason.kind === "history" ? createElement("b", {}, reason.title) : reason.title,
  ]);
  return createElement("div", { className: "detail" }, "Because: ", ...titles);
}

function createRankedRows(items) {
  return items.map((item) => {
    const bar = createElement("span", { className: "bar" });
    bar.style.width = `${(100 * item.score) / items[0].score}%`;
    return createItemRow(item, {
      before: createElement("span", { className: "rank" }, String(item.rank)),
      detail: createReason(item),
      after: !item.fill && createElement("span", { className: "score", title: "Score" }, compactFormat.format(item.score), bar),
    });
  });
}

const refreshList = createLatestLoader(
  () => {
    const subject = state.isNewUser ? { history: [...state.favorites.keys()] } : { user: state.user };
    return fetchJson("recommend", { ...subject, category: getCategory() }, "POST");
  },
  ({ items }) => {
    const count = state.favorites.size;
    const newUserNote = count
      ? `For someone who likes ${count === 1 ? "this one" : `these ${count}`}`
      : "Popular items, until you pick a favourite";
    getElement("list-note").textContent = state.isNewUser ? newUserNote : `For user ${state.user}`;
    replaceRows("list", createRankedRows(items), "Nothing is left to recommend here.");
  },
);

const showUser = createLatestLoader(
  (user) => fetchJson("history", { user, n: 200 }),
  ({ items, total }, user) => {
    showError("");
    state.user = getElement("user").value = user;
    const prefix = items.length < total ? `top ${items.length} of ` : "";
    getElement("history-count").textContent = `${prefix}${integerFormat.format(total)} item${total === 1 ? "" : "s"}`;
    const createBadge = ({ value }) => value != null && createElement("span", { className: "value" }, compactFormat.format(value));
    replaceRows("history", items.map((item) => createItemRow(item, { after: createBadge(item) })), "No history.");
    getElement("history").scrollTop = 0;
    refreshList();
  },
);

const suggestUsers = createLatestLoader(
  () => fetchJson("users", { q: getElement("user").value }),
  ({ users }) => getElement("user-ids").replaceChildren(...users.map((value) => createElement("option", { value }))),
);

const showRandomUser = createLatestLoader(
  () => fetchJson("users", { n: 1000 }),
  ({ users }) => {
    const others = users.length > 1 ? users.filter((user) => user !== state.user) : users;
    showUser(state.user === null ? users[0] : others[Math.floor(Math.random() * others.length)]);
  },
);

const showSearchResults = createLatestLoader(
  () => fetchJson("search", { q: getElement("search").value, n: 40 }),
  ({ items }) => {
    const rows = items.map((item) => {
      const toggle = createElement("button", { className: "favorite-toggle", type: "button", onclick: () => toggleFavorite(item) });
      toggle.ariaLabel = `Favourite: ${item.title}`;
      toggle.dataset.item = item.item;
      return createItemRow(item, { after: toggle });
    });
    replaceRows("search-results", rows, "No title has all of those words.");
    updateToggles();
  },
);

function startSearch() {
  state.pendingSearch = showSearchResults();
}

// Until the response arrives, the displayed results are those of an earlier query.
async function focusFirstResult() {
  const pendingSearch = state.pendingSearch;
  await pendingSearch;
  const isCurrent = pendingSearch === state.pendingSearch && document.activeElement === getElement("search");
  if (isCurrent) document.querySelector(".favorite-toggle")?.focus();
}

function updateToggles() {
  for (const toggle of document.querySelectorAll(".favorite-toggle")) {
    const isFavorite = state.favorites.has(toggle.dataset.item);
    toggle.ariaPressed = String(isFavorite);
    toggle.textContent = isFavorite ? "✓" : "+";
  }
}

function toggleFavorite(item, isFavorite = !state.favorites.has(item.item)) {
  if (isFavorite) state.favorites.set(item.item, item);
  else state.favorites.delete(item.item);
  const chips = [...state.favorites.values()].map((favorite) => {
    const removeFavorite = () => {
      toggleFavorite(favorite);
      getElement("search").focus();
    };
    const chip = createElement("button", { type: "button", ariaLabel: `Remove ${favorite.title}`, onclick: removeFavorite }, favorite.title);
    return createElement("li", {}, chip);
  });
  getElement("favorites").replaceChildren(...chips);
  updateToggles();
  refreshList();
}

const openItem = createLatestLoader(
  (item) => fetchJson("similar", { item: item.item, category: getCategory(), fill: false, n: 8 }),
  ({ items }, item) => {
    state.openItem = item;
    getElement("item-heading").textContent = item.title;
    getElement("item-note").textContent = `People who have this also have${getCategory() ? `, in ${getCategory()}` : ""}:`;
    replaceRows("neighbors", createRankedRows(items), "Too few people share this with other items.");
    if (!getElement("item").open) getElement("item").showModal();
    getElement("item-heading").focus();
  },
);

function setMode(isNewUser) {
  showError("");
  state.isNewUser = isNewUser;
  getElement("user-panel").hidden = isNewUser;
  getElement("new-user-panel").hidden = !isNewUser;
  getElement("user-mode").ariaPressed = String(!isNewUser);
  getElement("new-user-mode").ariaPressed = String(isNewUser);
  if (isNewUser || state.user !== null) refreshList();
}

const initializePage = createLatestLoader(
  () => fetchJson("about"),
  ({ users, items, categories }) => {
    getElement("about").textContent = `${integerFormat.format(users)} users · ${integerFormat.format(items)} items`;
    getElement("category").append(...categories.map((value) => createElement("option", { value }, value)));
    getElement("category").hidden = !categories.length;
    setMode(false);
    showRandomUser();
    startSearch();
  },
);

function addSubmitHandler(id, handler) {
  getElement(id).onsubmit = (event) => {
    event.preventDefault();
    handler();
  };
}

addSubmitHandler("user-form", () => showUser(getElement("user").value.trim()));
addSubmitHandler("search-form", focusFirstResult);
addSubmitHandler("token-form", () => {
  sessionStorage.setItem("token", getElement("token").value);
  getElement("sign-in").close();
  initializePage();
});
getElement("user-mode").onclick = () => setMode(false);
getElement("new-user-mode").onclick = () => setMode(true);
getElement("random-user").onclick = () => showRandomUser();
getElement("user").oninput = () => suggestUsers();
getElement("search").oninput = () => startSearch();
getElement("category").onchange = () => refreshList();
getElement("add-favorite").onclick = () => {
  getElement("item").close();
  setMode(true);
  toggleFavorite(state.openItem, true);
};
initializePage();
