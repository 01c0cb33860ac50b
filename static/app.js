// Keys, highlighting, copying and failed swaps. Every page works without this file.
"use strict";

const root = document.documentElement;
const $ = (selector) => document.querySelector(selector);
const all = (selector, scope = document) => [...scope.querySelectorAll(selector)];
const isVisible = (element) => element.checkVisibility();

// A browser may refuse storage; the choice then lasts for this page only.
function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return value;
  }
}

root.classList.add("js");
if (remembered("theme")) root.dataset.theme = remembered("theme");

let selectedRegister = null;
let failedAddress = null;
let busyTimer;
let beforeSwap = {};
let clicked = null;
let isSwapping = false;
let waitingKeys = [];
let isBrowsingMenu = false;

function announce(text) {
  $("#announcer").textContent = text;
}

async function copy(button) {
  const text = button.dataset.text ?? new URL(location.pathname + location.search, $('meta[property="og:url"]').content).href;
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // The clipboard API needs HTTPS or localhost.
    const area = Object.assign(document.createElement("textarea"), { value: text, className: "unseen" });
    button.after(area);
    area.select();
    document.execCommand("copy");
    area.remove();
  }
  button.textContent = "Copied";
  announce("Copied");
  setTimeout(() => (button.textContent = label), 1200);
}

function visit(address) {
  htmx.ajax("GET", address, { source: "#pane", target: "#pane", swap: "innerHTML show:none", push: "true" });
}

const actions = {
  copy,
  help: () => $("#help").showModal(),
  dismiss: () => ($("#failure").hidden = true),
  retry: () => visit(failedAddress),
  theme() {
    const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    root.dataset.theme = remembered("theme", current === "dark" ? "light" : "dark");
  },
};

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  if (button) actions[button.dataset.action](button);
});

// What was clicked is gone by the time that its page arrives.
document.addEventListener(
  "click",
  (event) => {
    const link = event.target.closest("#pane a[href]");
    const pager = link?.closest(".pager");
    const paged = pager?.previousElementSibling?.matches(".scroll") ? pager.previousElementSibling : pager;
    clicked = { pageTop: paged && paged.getBoundingClientRect().top + scrollY - 48, turnsList: link?.matches("#step-list a.page") };
  },
  true,
);
document.addEventListener("htmx:config:request", () => (isSwapping = true));

// The same register, region or source line is marked wherever it appears.
function highlight(event) {
  const register = event.target.closest?.("a.reg");
  const place = event.target.closest?.("[data-region], [data-source]");
  if (!register && !place) return;
  all(".same").forEach((element) => element.classList.remove("same"));
  if (register) selectedRegister = register;
  const kind = place?.dataset.source ? "source" : "region";
  const twins = register
    ? all("a.reg").filter((each) => each.href === register.href)
    : all(`[data-${kind}]`).filter((each) => each.dataset[kind] === place.dataset[kind]);
  twins.forEach((element) => element.classList.add("same"));
}
document.addEventListener("mouseover", highlight);
document.addEventListener("focusin", highlight);

function moveInList(direction) {
  if (!$("#step-list")?.checkVisibility()) return all(".step-nav .button")[direction > 0 ? 1 : 0]?.click();
  const rows = all("#step-list a.step, #step-list a.group, #step-list a.more");
  // A step that has the focus but is not the current one was left behind, by Back or by another key.
  const focused = document.activeElement.matches(".step") ? -1 : rows.indexOf(document.activeElement);
  // Another page of a group does not have the current step, so it is entered from its top.
  const top = $('#step-list li:has(> [aria-expanded="true"]) + li > a.page') ?? $('#step-list [aria-expanded="true"]');
  const from = $("#step-list [aria-current]") ?? top;
  const isTurned = new URLSearchParams(location.search).has("offset") && !$("#step-list .reject[aria-current]");
  const row = rows[(focused >= 0 ? focused : rows.indexOf(isTurned && top ? top : from)) + direction];
  row?.focus();
  if (row?.matches(".step")) row.click();
}

function moveInDifferences(direction) {
  const rows = all("#differences tbody tr");
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + direction]?.querySelector("a")?.focus();
}

const currentRegister = () => (selectedRegister?.isConnected ? selectedRegister : $('[data-key="w"]'));

function togglePin() {
  const link = currentRegister();
  if (!link || !/\/(steps|regions)\/\d+$/.test(location.pathname)) return;
  const name = decodeURIComponent(link.pathname.split("/").pop());
  const address = new URL(location.href);
  address.searchParams.has("pin", name) ? address.searchParams.delete("pin", name) : address.searchParams.append("pin", name);
  visit(address.pathname + address.search);
}

const keys = {
  j: () => moveInList(1),
  k: () => moveInList(-1),
  n: () => moveInDifferences(1),
  p: () => moveInDifferences(-1),
  w: () => currentRegister()?.click(),
  x: togglePin,
  "/": () => all("#filter, #find").filter(isVisible).pop()?.select(),
};

document.addEventListener("keydown", (event) => {
  const isLetterOnSlider = event.target.type === "range" && event.key.length === 1;
  const inField = isLetterOnSlider ? null : event.target.closest("input, textarea, select");
  if (event.key === "Escape") {
    inField?.blur();
    actions.dismiss();
  }
  if (inField || event.ctrlKey || event.altKey || event.metaKey || $("#help").open || !$("#keys-on").checked) return;
  if (!linkFor(event.key) && !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  // A key means something on the page that is coming. One that is held down does not pile up.
  if (!isSwapping) press(event.key);
  else if (!event.repeat) waitingKeys.push(event.key);
});

function linkFor(key) {
  return key !== "w" && all("[data-key]").find((each) => each.dataset.key === key && isVisible(each));
}

function press(key) {
  const link = linkFor(key);
  link ? link.click() : keys[key]?.();
}

function endSwap() {
  isSwapping = false;
  while (waitingKeys.length && !isSwapping) press(waitingKeys.shift());
}

document.addEventListener("change", (event) => {
  if (event.target.id === "keys-on") remembered("keys", event.target.checked ? "on" : "off");
  const form = event.target.closest("[data-submit-on-change]");
  if (isBrowsingMenu) form?.querySelector("button").classList.remove("unscripted");
  else form?.requestSubmit();
});

// A key on a closed menu changes its value at once. That is a look at the choices, and Enter takes one.
document.addEventListener("keydown", (event) => {
  const form = event.target.closest("[data-submit-on-change]");
  if (!form || !event.target.matches("select")) return;
  if (event.key === "Enter" && !form.querySelector(".unscripted")) {
    event.preventDefault();
    form.requestSubmit();
  }
  isBrowsingMenu = true;
  setTimeout(() => (isBrowsingMenu = false), 50);
});

function setBusy(isBusy) {
  clearTimeout(busyTimer);
  $("#busy").hidden = true;
  if (isBusy) busyTimer = setTimeout(() => ($("#busy").hidden = false), 300);
}

function fail(context, message) {
  waitingKeys = [];
  failedAddress = context.request.action;
  $("#failure span").textContent = message;
  $("#failure").hidden = false;
}

document.addEventListener("submit", (event) => event.defaultPrevented || setBusy(true));
addEventListener("pageshow", () => {
  setBusy(false);
  all("[data-submit-on-change]").forEach((form) => HTMLFormElement.prototype.reset.call(form)); // A field may be named "reset".
});
document.addEventListener("htmx:before:request", () => setBusy(true));
document.addEventListener("htmx:finally:request", () => {
  setBusy(false);
  setTimeout(endSwap);
});
document.addEventListener("htmx:error", (event) => fail(event.detail.ctx, "The server did not answer. Is it still running?"));
document.addEventListener("htmx:after:request", (event) => {
  const context = event.detail.ctx;
  if (context.response.status < 400) return;
  event.preventDefault(); // Keep the pane and the address as they are.
  const page = new DOMParser().parseFromString(context.text, "text/html");
  const cause = page.querySelector("#problem") ?? page.querySelector("h1");
  fail(context, cause?.textContent ?? `The server answered ${context.response.status}.`);
});

document.addEventListener("htmx:before:swap", () => {
  const openPanels = all("[data-narrow-closed][open]").map((panel) => panel.className);
  beforeSwap = { focus: document.activeElement.id, scroll: $("#step-list")?.scrollTop, fileScroll: $("#file")?.scrollTop, heading: $("h1")?.textContent, isOnMap: $(".map-page"), openPanels };
});

// The file stays where it was scrolled to, unless that would hide the selected line.
function placeFile(file) {
  const row = $("#file .selected") ?? $("#file .largest");
  const isNew = beforeSwap.fileScroll === undefined;
  file.scrollTop = beforeSwap.fileScroll ?? 0;
  if (!row) return;
  const offset = row.offsetTop - file.scrollTop;
  const isHidden = offset < 20 || offset > file.clientHeight - 24;
  if (isNew || (isHidden && row.matches(".selected"))) file.scrollTop += offset - file.clientHeight / 4;
}

function arrange() {
  if ($("#file")) placeFile($("#file"));
  for (const box of all(".map-box")) {
    const focus = box.querySelector(".cursor") ?? box.querySelector(".peak");
    if (focus) box.scrollLeft += focus.getBoundingClientRect().left - root.clientWidth / 2;
  }
  const width = root.clientWidth;
  for (const panel of all("[data-narrow-closed]")) panel.open = width >= 1100 || !!beforeSwap.openPanels?.includes(panel.className);
  const list = $("#step-list");
  const current = $("#step-list [aria-current]");
  if (list) list.scrollTop = beforeSwap.scroll ?? 0;
  const offset = current && current.offsetTop - list.scrollTop;
  const isBrowsing = beforeSwap.focus?.startsWith("group-");
  if (current && !isBrowsing && (offset < 0 || offset > list.clientHeight - 24)) list.scrollTop += offset - list.clientHeight / 2;
}

function showStartOfNewPage() {
  const list = $("#step-list");
  if (clicked?.pageTop) scrollTo(0, Math.min(scrollY, clicked.pageTop));
  if (clicked?.turnsList && list) list.scrollTop = ($('#step-list [aria-expanded="true"]')?.offsetTop ?? 0) - 24;
  clicked = null;
}

function afterSwap() {
  actions.dismiss();
  const staysInStepper = beforeSwap.scroll !== undefined && $("#step-list");
  const staysInFile = beforeSwap.focus?.startsWith("line-");
  const staysOnMap = beforeSwap.isOnMap && $(".map-page");
  if (!staysInStepper && !staysInFile && !staysOnMap && $("h1")?.textContent !== beforeSwap.heading) scrollTo(0, 0);
  if (clicked?.turnsList) beforeSwap.focus = "group-";
  arrange();
  showStartOfNewPage();
  document.getElementById(beforeSwap.focus)?.focus({ preventScroll: true });
  announce($("h1")?.textContent ?? "");
}

document.addEventListener("DOMContentLoaded", () => {
  $("#keys-on").checked = remembered("keys") !== "off";
  arrange();
  document.addEventListener("htmx:after:settle", afterSwap);
});
