// The browser's history holds one entry for each page that was visited. This runs before Streamlit.
(() => {
  const home = document.currentScript.dataset.home;
  const push = history.pushState.bind(history);

  // Streamlit adds an entry for every change to the query string, such as a default written out.
  history.pushState = (state, title, url) =>
    new URL(url, location.href).pathname === location.pathname
      ? history.replaceState(state, title, url)
      : push(state, title, url);

  // Signing in ends at the home address, from which we go on to the link that was opened.
  const REMEMBERED = "worldlab link";
  addEventListener("click", (event) => {
    if (event.target.closest(".st-key-sign-in")) sessionStorage.setItem(REMEMBERED, location.href);
  }, true);
  if (location.pathname.replace(/\/?$/, "/") === home) {
    const link = sessionStorage.getItem(REMEMBERED) ?? `${home}overview${location.search}`;
    sessionStorage.removeItem(REMEMBERED);
    history.replaceState({}, "", link);
  }

  // Streamlit opens a link in a new tab. Ours stay in this one, and the app is not loaded again.
  const follow = (link) => {
    const url = new URL(link, location.href);
    if (url.origin !== location.origin || !/^[a-z-]+$/.test(url.pathname.slice(home.length))) {
      return false;
    }
    if (url.href !== location.href) push({}, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
    return true;
  };
  let plainClick = true;
  addEventListener("pointerdown", (event) => {
    plainClick = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey);
  }, true);
  addEventListener("click", (event) => {
    // Its own links, in the sidebar, would clear the query string of the page that is being left.
    const anchor = event.target.closest(
      "[data-testid=stMarkdownContainer] a, a[data-testid=stSidebarNavLink]",
    );
    const logo = event.target.closest("[data-testid=stLogoLink]") && `${home}overview`;
    const link = anchor?.href ?? logo ?? event.target.__data__?.datum?.link; // or a chart's mark
    if (link && plainClick && follow(link)) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, true);
  const open = window.open.bind(window); // as a table's links do
  window.open = (link, ...more) => (plainClick && follow(link) ? null : open(link, ...more));
})();
