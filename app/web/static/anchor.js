// The page is filled after it has loaded, too late for the browser to find a link's anchor.
new MutationObserver((_, observer) => {
  const target = location.hash && document.getElementById(location.hash.slice(1));
  if (!target) return;
  observer.disconnect();
  setTimeout(() => target.scrollIntoView(), 300);
}).observe(element, { childList: true, subtree: true });
