// The file of an analysis: one sheet shows at a time, and the address says which.
"use strict";

const DIRECTIONS = { ArrowRight: "next", n: "next", ArrowLeft: "prev", p: "prev" };

function showSheet() {
  const named = document.getElementById(location.hash.slice(1));
  const sheet = named?.matches(".sheet") ? named : document.querySelector(".sheet");
  document.querySelector(".sheet.shown")?.classList.remove("shown");
  sheet.classList.add("shown");
  scrollTo(0, 0);
}

addEventListener("keydown", (event) => {
  const direction = DIRECTIONS[event.key];
  if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
  document.querySelector(`.sheet.shown [rel="${direction}"]`)?.click();
});
addEventListener("hashchange", showSheet);
addEventListener("load", () => scrollTo(0, 0));
document.documentElement.classList.add("js");
showSheet();
