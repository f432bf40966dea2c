// The spot check: each specimen's pages of questions in turn, and then its corrected result, to be signed.

import { get, send } from "./api.js";
import { $, $$, alarm, blur, clearAlarm, make, number, plural, refill, tell } from "./dom.js";
import { show } from "./navigation.js";
import { answers, hint, showPage } from "./questions.js";
import { makeReport } from "./report.js";
import { allSaved, isSaving, notSaved, save } from "./saving.js";
import { byClass, range, showStatus } from "./specimen.js";
import { GLANCE_MS, keyOf, state, update, watch } from "./state.js";

const MORE = 50;
const HEADING = 30; // Pixels that stay in view above a row.
const TITLES = { setup: "Setup", crop: "Crops", area: "Areas" };

const scroller = $("#check .sheet");
const rows = new Map(); // of the specimens by name, in the report's order
const pictures = new WeakMap(); // for each page, a promise of them

/** @type {Schema["SpecimenCheck"]} */
let check = null;
let ahead = null; // the next specimen's name, and a promise of its check
let at = 0; // the page that is open. After the last comes the result.
let shownAt = Infinity; // when it appeared
let isStale = false;
let turn = 0;

const queryFor = (specimen) => ({ specimen, assay: state.assay || null });
const questionsOf = (specimen, more = 0) => send("POST", "check/questions", undefined, { ...queryFor(specimen), more });
const isAtBottom = () => scroller.scrollTop + scroller.clientHeight >= scroller.scrollHeight - 20;
/** Whether the result on the screen is the one that would be signed. */
const isSettled = () => !isSaving() && (!check.image || state.result?.name === check.row.name);
const following = () => [...rows.keys(), ...rows.keys()].slice(placeOf()).find(isWaiting);
const isWaiting = (name) => name !== check.row.name && !rows.get(name).signed_by;
const placeOf = () => [...rows.keys()].indexOf(check.row.name) + 1;

async function fetchPictures(page) {
  const sources = await send("POST", "check/pictures", { windows: page.questions.map((one) => one.window) });
  const images = sources.map((src) => make("img", { src, alt: "" }));
  await Promise.allSettled(images.map((one) => one.decode())); // A hidden tab may put off decoding.
  return images;
}

function picturesOf(page) {
  if (!pictures.has(page)) pictures.set(page, fetchPictures(page));
  pictures.get(page).catch(() => pictures.delete(page));
  return pictures.get(page);
}

/** Open a specimen at its first unanswered page. With no name, it is the first that is not signed. */
async function open(name, more = 0) {
  const [own, known] = [++turn, !more && ahead?.name === name && ahead?.check];
  shownAt = Infinity;
  try {
    await allSaved();
    const opened = (await known) || (await questionsOf(name, more));
    if (own !== turn) return;
    [check, ahead] = [opened, null];
    if (more && !check.pages.length) alarm("You have answered all that there is to ask about this specimen.");
    show(keyOf(check));
    await goTo(0).catch(fail);
    update({ hasQuestions: true });
    await readAhead();
  } catch (error) {
    if (own === turn) fail(error);
  }
}

/** The class that a missed object most likely has. */
function commonest() {
  const found = (one) => state.result?.lines.find((line) => line.label === one.name)?.found ?? one.proposals;
  return state.folder.classes.toSorted((a, b) => found(b) - found(a))[0].name;
}

function fail(error) {
  check = null;
  showPage(null);
  render();
  tell($("#no-check"), error.message);
  update({ hasQuestions: true });
}

/** Fetch the other pages and the list of specimens while the person looks at the first page. */
async function readAhead() {
  const own = check;
  for (const page of own?.pages ?? []) if (own === check) await picturesOf(page).catch(() => null);
  if (!rows.size) for (const row of await get("check", queryFor(null))) rows.set(row.name, row);
  render();
}

/** Fetch the next specimen's first page while the person reads a result. */
async function readNext() {
  await allSaved();
  const name = check && following();
  if (!name || ahead?.name === name) return;
  ahead = { name, check: questionsOf(name).catch(() => null) };
  const first = (await ahead.check)?.pages[0];
  if (first) picturesOf(first);
}

async function goTo(number) {
  const [own, page] = [++turn, check.pages[number]];
  shownAt = Infinity;
  const images = page && (await picturesOf(page));
  if (own !== turn) return;
  if (page?.kind === "area") update({ label: commonest() });
  if (number) clearAlarm();
  showPage(page, images);
  [at, shownAt, scroller.scrollTop] = [number, performance.now(), 0];
  render();
  if (!page) readNext();
}

/** Save something of the open specimen. If it is refused, the check is read again, and the marks are kept. */
function store(post) {
  const [own, query] = [check, queryFor(check.row.name)];
  const refused = (error) => {
    notSaved(error);
    if (own === check) open(own.row.name);
  };
  save(async () => {
    own.row = await post(query);
    if (rows.size) rows.set(own.row.name, own.row);
  }, refused);
}

/** Scroll to the first row that is cut off, or through a picture that is taller than the window. */
function showRest() {
  const { top, bottom, height } = scroller.getBoundingClientRect();
  const cut = $$("figure", scroller)
    .map((one) => one.getBoundingClientRect())
    .find((one) => one.bottom > bottom);
  scroller.scrollBy(0, cut && cut.top - top > height / 4 ? cut.top - top - HEADING : height - HEADING);
}

/** Show the rest of the page, or else save its answers and go on. `isRight` is the answer about a setup. */
export function proceed(isRight = true) {
  const page = check?.pages[at];
  if (!check || performance.now() - shownAt < GLANCE_MS || state.saving === "offline") return;
  if (!page) return conclude();
  if (page.kind !== "setup" && !isAtBottom()) return showRest();
  const given = page.kind === "setup" ? { [page.questions[0].id]: isRight } : answers();
  store((query) => send("POST", "check/answers", { answers: given }, query));
  ahead = null; // It may share this setup.
  goTo(isRight ? at + 1 : check.pages.length).catch(fail);
}

function conclude() {
  const name = $("#signer").value.trim();
  if (!isSettled()) return;
  if (check.row.signed_by || !check.image) return following() ? open(following()) : showSheet();
  if (!check.row.done) return open(check.row.name);
  if (!name) return $("#signer").focus();
  sessionStorage.signer = name;
  blur();
  store((query) => send("POST", "check/signature", { name }, query));
}

export const denySetup = () => check?.pages[at]?.kind === "setup" && proceed(false);
export const back = () => check && at > 0 && goTo(at - 1).catch(fail);
export const checkMore = () => check && !check.pages[at] && open(check.row.name, MORE);
export const showSheet = () => check && makeReport(`#specimen-${placeOf()}`);

/** @param {Schema["CheckRow"]} row */
function inWords({ asked, answered, done, signed_by, voided }) {
  if (signed_by) return `signed by ${signed_by}`;
  if (voided) return "changed since it was signed";
  return done ? "checked, not signed" : answered ? `${number(answered)} of ${plural(asked, "question")}` : "unchecked";
}

function listed(row) {
  const mark = make(row.signed_by ? "i.done" : row.answered ? "i.begun" : "i");
  const text = make("div.grow", {}, make("span", {}, row.name), make("small", {}, inWords(row)));
  const properties = { title: row.name, ariaCurrent: row.name === check?.row.name, onclick: () => open(row.name) };
  return make("div.row", properties, mark, text);
}

function nextStep(page) {
  if (page?.kind === "setup") return "They are right";
  if (page) return isAtBottom() ? "Save and go on" : "Show the rest";
  if (check.row.signed_by || !check.image) return following() ? "Next specimen" : "Show the report";
  return check.row.done ? "Sign" : "Check again";
}

function render() {
  const page = check?.pages[at];
  const isAtEnd = Boolean(check && !page);
  refill($("#specimens"), [[...rows.values()], check?.row.name], () => [...rows.values()].map(listed));
  if (check) $("#no-check").hidden = true;
  $("#conclusion").hidden = $("#check-more").hidden = $("#show-sheet").hidden = !isAtEnd;
  $("#setup-wrong").hidden = page?.kind !== "setup";
  $("#proceed").disabled = !check || (isAtEnd && !isSettled());
  $("#check-back").disabled = !check || !at;
  tell($("#check-hint"), page && hint());
  tell($("#check-place"), page && `${TITLES[page.kind]} · page ${at + 1} of ${check.pages.length}`);
  tell($("#check-name"), check?.row.name);
  if (!check) return;
  $("#proceed span").textContent = nextStep(page);
  $("#signing").hidden = !check.row.done || Boolean(check.row.signed_by);
  $("#check-state").textContent = inWords(check.row);
  $("#corrected").ariaBusy = !isSettled();
  if (isAtEnd && isSettled()) showResult(check.image && state.result);
}

/** @param {Schema["SpecimenResult"]} result */
function showResult(result) {
  const cells = (tag, texts) => make("tr", {}, ...texts.map((text) => make(tag, {}, text)));
  const line = (one) =>
    cells("td", [one.label, number(one.found), number(one.count), range(one), one.texts.join("\n")]);
  const header = cells("th", ["Class", "The model", "Corrected", "95% interval", "Result"]);
  const missing = result ? result.missing : "None of this specimen's images could be read.";
  showStatus($("#corrected > div"), result?.status, result?.cautions ?? []);
  tell($("#corrected > p"), missing);
  const lines = byClass(result?.lines ?? []);
  refill($("#corrected table"), lines, () => [lines.length && header, ...lines.map(line)]);
}

$("#signer").value = sessionStorage.signer ?? "";
$("#signing").addEventListener("submit", conclude);
scroller.addEventListener("scroll", render);
watch(["saving", "result"], render);
// An edit in another view, another assay and another layout each change what there is to ask.
watch(["saving"], () => (isStale ||= state.view !== "check" && isSaving()));
watch(["folder"], () => (isStale ||= state.folder.reporting.phase === "running" && Boolean(state.folder.model)));
watch(["assay", "layout"], () => (isStale = true));
watch(["view", "assay", "layout"], () => {
  if (state.view !== "check") return;
  if (!state.assay) return update({ assay: state.folder.assay });
  if (check && !isStale) return show(keyOf(check));
  [ahead, isStale] = [null, false];
  rows.clear();
  open(check?.row.name);
});
