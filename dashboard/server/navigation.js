// The browser's history holds one entry for each visit to a page. This runs before Streamlit.
(() => {
  const home = document.currentScript.dataset.home;
  const push = history.pushState.bind(history);
  const replace = history.replaceState.bind(history);

  // Visits are numbered, as dashboard/visit.py describes. The number is never left in sight.
  const NUMBER = "_visit";
  let visit = 0;
  const show = (url) => {
    if (url.searchParams.has(NUMBER)) url.searchParams.delete(NUMBER);
    if (url.href !== location.href) replace({}, "", url);
  };
  show(new URL(location.href));
  addEventListener("popstate", () => {
    const url = new URL(location.href);
    url.searchParams.set(NUMBER, ++visit);
    replace({}, "", url); // for Streamlit's own listener, which comes next and sends it
    setTimeout(() => show(new URL(location.href)));
  });

  // Only an answer to the latest visit writes the address, and it adds no entry.
  history.pushState = history.replaceState = (state, title, to) => {
    const url = new URL(to, location.href);
    const [number, page] = url.searchParams.get(NUMBER)?.split(" ") ?? [];
    url.pathname = home + page;
    if (page && Number(number) === visit) show(url);
  };

  // Signing in ends at the home address, from which we go on to the link that was opened.
  const REMEMBERED = "worldlab link";
  addEventListener("click", (event) => {
    if (event.target.closest(".st-key-sign-in")) sessionStorage.setItem(REMEMBERED, location.href);
  }, true);
  if (location.pathname.replace(/\/?$/, "/") === home) {
    const link = sessionStorage.getItem(REMEMBERED) ?? `${home}overview${location.search}`;
    sessionStorage.removeItem(REMEMBERED);
    replace({}, "", link);
  }

  // Streamlit opens a link in a new tab. Ours stay in this one, and the app is not loaded again.
  const follow = (link) => {
    const url = new URL(link, location.href);
    if (url.origin !== location.origin || !/^[\w-]+$/.test(url.pathname.slice(home.length))) {
      return false;
    }
    if (url.href !== location.href) push({}, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
    return true;
  };
  const isPlain = (event) => !(event.button || event.ctrlKey || event.metaKey || event.shiftKey);
  let plainClick = true;
  addEventListener("pointerdown", (event) => (plainClick = isPlain(event)), true);
  addEventListener("click", (event) => {
    // Its own links, in the sidebar, would begin no visit.
    const anchor = event.target.closest(
      "[data-testid=stMarkdownContainer] a, a[data-testid=stSidebarNavLink]",
    );
    const logo = event.target.closest("[data-testid=stLogoLink]") && `${home}overview`;
    const link = anchor?.href ?? logo ?? event.target.__data__?.datum?.link; // or a chart's mark
    if (link && isPlain(event) && follow(link)) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, true);
  const open = window.open.bind(window); // as a table's links do
  window.open = (link, ...more) => (plainClick && follow(link) ? null : open(link, ...more));
})();
