// What the page knows, in one place. Parts watch the fields that they show.

export const GLANCE_MS = 600; // A key that comes sooner than this after an image or a page was meant for the one before.

export const state = {
  /** @type {Schema["SessionState"]} */
  folder: null,
  /** @type {Map<string, Schema["ImageRow"]>} */
  rows: new Map(), // by key, in the server's order
  listed: [], // the keys that the list shows, in its order
  key: null, // of the image asked for
  /** @type {Schema["ImageDetail"]} */
  picture: null, // with the edits that are still on their way
  selection: new Set(), // ids
  label: null, // the class of new boxes
  examined: [], // rings round what the open image shows of the specimen; none is all of it
  tool: "box",
  view: null, // check, viewer, gallery or report
  contrast: null, // {low, high}
  marksHidden: false,
  namesShown: false,
  saving: "saved", // or saving, refused, offline
  typed: null, // saving or refused, while a quantity in the form is not saved
  undoable: false,
  redoable: false,
  assay: sessionStorage.assay ?? null,
  /** @type {Schema["SpecimenResult"]} */
  result: null, // of the open image's specimen, unless it is out of date
  hasQuestions: false, // whether the check has shown a page yet
  layout: null, // the last that was stated in this tab
  /** @type {Schema["OfferedPatch"]} */
  patch: null, // that the person has been asked to make right
  finishedPatch: null, // the id of the last one
  isChoosing: false, // while the server chooses the next
  isArriving: false, // for a moment after finishing an image has opened the next
};

const watchers = [];

/** @type {(fields: (keyof typeof state)[], react: () => unknown) => void} */
export function watch(fields, react) {
  watchers.push({ fields, react });
}

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  Object.assign(state, changes);
  for (const { fields, react } of watchers) if (fields.some((field) => field in changes)) react();
}

export const keyOf = ({ image, frame = 0 }) => `${frame}:${image}`;
export const whichOf = ({ image, frame }) => ({ image, frame });
export const classOf = (name) => state.folder.classes.find((one) => one.name === name);
export const isFinished = (row) => row.status === "done" || row.status === "empty";

/** The items of the image that can be seen and chosen. */
export const standing = () => state.picture?.items.filter((i) => i.state !== "rejected" && i.kind !== "patch") ?? [];
export const openPatch = () => (state.patch && keyOf(state.patch) === state.key ? state.patch : null);
export const selected = () => standing().filter((item) => state.selection.has(item.id));
export const isLearning = () => state.folder?.model === "examples";
/** Only what a person can see, and the server can save, is edited. */
export const isEditable = () =>
  Boolean(state.picture && !state.picture.failure && !state.marksHidden && state.saving !== "offline");
