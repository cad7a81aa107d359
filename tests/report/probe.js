// Appended to a page by browser_test.cpp. It uses the page as a reader would, and notes what it saw as JSON.
(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];

  function luminance(name) {
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [1, 3, 5].map((at) => linear(parseInt(colour(name).substr(at, 2), 16) / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const contrast = (a, b) => Math.max(luminance(a) / luminance(b), luminance(b) / luminance(a));

  /** From a copy, since the browser warns of a canvas that is read twice. */
  function coloursIn(canvas) {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    return new Set(new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size;
  }
  const look = () => ({
    theme: document.documentElement.dataset.theme,
    contrast: Math.min(
      ...["text", "faint", "accent", "good", "doubt", "bad"].flatMap((ink) =>
        ["page", "card", "sunk"].map((paper) => contrast(ink, paper)),
      ),
    ),
    colours: all("canvas").map(coloursIn),
  });

  const seen = { answer: document.querySelector("h1").textContent, looks: [look()], orders: [] };
  document.querySelector("header button").click();
  seen.looks.push(look());

  all("section button")
    .filter((button) => button.textContent.startsWith("Show"))
    .forEach((button) => button.click());
  const table = document.querySelector("table");
  for (let click = 0; table && click < 2; ++click) {
    table.querySelector("th button").click();
    seen.orders.push(all("tbody td:first-child", table).map((cell) => cell.textContent));
  }
  seen.foreign = all("img, iframe, object").length;
  seen.requests = performance.getEntriesByType("resource").length;
  seen.overflows = document.documentElement.scrollWidth > innerWidth;
  document.body.replaceChildren("seen:" + encodeURIComponent(JSON.stringify(seen)) + ":seen");
})();
