// Turns the page's JSON document into elements. Text reaches the page only through `append`, never as markup.
"use strict";

/** `spec` is a tag and its classes, as in "div.proof.bad". */
function make(spec, properties = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Canvases hold their colours, so each adds what redraws it in another theme. */
const painters = [];

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  painters.forEach((paint) => paint());
}

/** Words between backquotes, in Paceline's own sentences, are code. */
const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? make("code", {}, part) : part));

function commandsBlock({ text }) {
  const lines = make("pre", {}, text);
  const copy = make("button", {}, "Copy");
  copy.onclick = () => {
    getSelection().selectAllChildren(lines);
    navigator.clipboard?.writeText(text).then(
      () => (copy.textContent = "Copied"),
      () => {},
    );
  };
  return make("div.commands", {}, lines, copy);
}

function excerptOf({ title, lines, markedFromEnd }, open) {
  const marked = markedFromEnd === null ? -1 : lines.length - 1 - markedFromEnd;
  const shown = lines.flatMap((line, at) => [at === marked ? make("mark", {}, line) : line, "\n"]);
  return make("details", { open }, make("summary", {}, title), make("pre", {}, shown));
}

function stackBlock({ title, lines }, open) {
  const summary = make("summary", {}, make("b", {}, title), " in ", make("code", {}, lines[0] ?? "no known place"));
  return make("details.stack", { open }, summary, make("pre", {}, lines.join("\n")));
}

// A bundle puts the document of an earlier release, which has no stacks, into this shell.
function proofBlock({ heading, text, tone, links, excerpt, stacks = [] }, place) {
  const address = (path) => "./" + path.split("/").map(encodeURIComponent).join("/");
  return make(
    `div.proof.${tone}`,
    {},
    make("h3", {}, heading),
    make("p", {}, text),
    links.map((link) => make("a", { href: address(link.path) }, link.text)),
    stacks.map((stack, at) => stackBlock(stack, at === 0)),
    excerpt && excerptOf(excerpt, place === 0),
  );
}

function blockOf(block, place, neighbours) {
  const figure = ({ label, value, unit }) => make("div", {}, make("div", {}, label), make("b", {}, value), " ", unit);
  switch (block.type) {
    case "paragraph":
      return make("p", {}, block.text);
    case "caption":
      return make("p.caption", {}, prose(block.text));
    case "list":
      return make(
        "ul",
        {},
        block.items.map((item) => make("li", {}, item)),
      );
    case "figures":
      return make("div.figures", {}, block.items.map(figure));
    case "commands":
      return commandsBlock(block);
    case "proof":
      return proofBlock(block, place);
    case "stack":
      return stackBlock(block, place < 4);
    case "table":
      return tableBlock(block);
    case "chart":
      return chartBlock(block, neighbours);
    case "heatMap":
      return heatMapBlock(block);
  }
}

function sectionOf({ heading, blocks }, number) {
  const shownAtFirst = 6;
  const elements = blocks.map(blockOf);
  // Evidence that repeats an earlier piece word for word can wait too.
  const told = new Set();
  const canWait = ({ type, text }) => type === "proof" && (told.has(text) || told.add(text).size > shownAtFirst);
  const later = elements.filter((_, at) => canWait(blocks[at]));
  const more = make("button", {}, `Show ${later.length} more`);
  const control = make("div", {}, more);
  more.onclick = () => control.replaceWith(...later);
  const first = elements.filter((element) => !later.includes(element));
  return make("section", { id: `section-${number}` }, make("h2", {}, heading), first, later.length > 0 && control);
}

function showPage() {
  const page = JSON.parse(document.getElementById("content").textContent);
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const flip = () => setTheme(document.documentElement.dataset.theme !== "dark");
  const links = page.sections.map(({ heading }, number) => make("a", { href: `#section-${number}` }, heading));
  document.body.append(
    make(
      "header",
      {},
      make("b", {}, page.title),
      page.facts.map((fact) => make("span", {}, fact)),
      make("button", { onclick: flip }, "Light / dark"),
    ),
    make(
      "main",
      {},
      make(`section.answer.${page.tone}`, {}, make("h1", {}, page.answer), page.opening.map(blockOf)),
      links.length > 3 && make("nav", {}, links),
      page.sections.map(sectionOf),
    ),
  );
  systemIsDark.onchange = () => setTheme(systemIsDark.matches);
  setTheme(systemIsDark.matches);
}
