// The parts of the report that follow its controls. They only add up and draw the outcomes that outcomes.py defines.
// Names reach the page as text nodes and attribute values, and never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const [RIGHT, WRONG_CLASS, POOR_BOX, MISSED, DUPLICATE, BACKGROUND] = data.kinds.keys();
const NONE = -1;
const CARDS_AT_ONCE = 24;
const MAX_MATRIX_CLASSES = 12;
const MAX_LISTED_CONFUSIONS = 100;
const MAX_NAMED_BOXES = 25;
const SMALL_BOX = 0.06; // of the image's long side

const isDetector = data.task === 'detection';
const unit = { detection: 'objects', segmentation: 'pixels', classification: 'images' }[data.task];
const names = data.classes.map((row) => row.name);
const indexOfFile = new Map(data.files.map((file, index) => [file, index]));
const changeOfFile = new Map(data.changes.map((change) => [change.file, change]));
const outcomes = await unpackOutcomes();

let step = data.chosenStep;
let totals; // the sums of the outcomes at this step
let cardLimit = CARDS_AT_ONCE;
let viewed; // what the enlarged picture shows

// Helpers

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, value);
  }
  for (const child of children) {
    node.append(child);
  }
  return node;
}

function html(tag, attributes = {}, children = []) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, children = []) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

const numberFormat = new Intl.NumberFormat('en');
const number = (value) => numberFormat.format(value);
const percent = (value) => (value === null || Number.isNaN(value) ? '–' : `${(100 * value).toFixed(1)}%`);
const cssClass = (kind) => data.kinds[kind].replace(' ', '-');
const nameCell = (tag, name) => html(tag, {}, [html('span', { class: 'name' }, [name])]);
const cell = (content) => html('td', {}, [content]);

function fillTable(id, headings, rows) {
  byId(id).replaceChildren(html('thead', {}, [html('tr', {}, headings)]), html('tbody', {}, rows));
}

// Adding up the outcomes

async function unpackOutcomes() {
  const text = atob(data.outcomes);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) {
    bytes[index] = text.charCodeAt(index);
  }
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  const values = new Int32Array(await new Response(stream).arrayBuffer());
  const length = values.length / data.columns.length;
  const columns = { length };
  data.columns.forEach((name, index) => {
    columns[name] = values.subarray(index * length, (index + 1) * length);
  });
  return columns;
}

function addUp() {
  const kinds = data.kinds.map(() => 0);
  const classes = names.map(() => ({ true: 0, predicted: 0, right: 0 }));
  const images = data.files.map((file, index) => (
    { file, index, rows: [], kinds: data.kinds.map(() => 0), true: 0, predicted: 0, mistakes: 0 }
  ));
  const cells = new Map();
  for (let row = 0; row < outcomes.length; row++) {
    if (step < outcomes.first_step[row] || step > outcomes.last_step[row]) continue;
    const kind = outcomes.kind[row];
    const count = outcomes.count[row];
    const truth = outcomes.true[row];
    const predicted = outcomes.predicted[row];
    const image = images[outcomes.image[row]];
    kinds[kind] += count;
    image.kinds[kind] += count;
    image.rows.push(row);
    if (truth !== NONE) {
      classes[truth].true += count;
      image.true += count;
    }
    if (predicted !== NONE) {
      classes[predicted].predicted += count;
      image.predicted += count;
    }
    if (kind === RIGHT) {
      classes[truth].right += count;
    } else {
      image.mistakes += count;
    }
    const key = cellKey(kind, truth, predicted);
    if (!cells.has(key)) cells.set(key, { kind, truth, predicted, count: 0 });
    cells.get(key).count += count;
  }
  return { kinds, classes, images, cells };
}

function cellKey(kind, truth, predicted) {
  const side = names.length + 1;
  return (kind * side + truth + 1) * side + predicted + 1;
}

// Tables

function showHeadline() {
  const { threshold, reading, figures } = data.steps[step];
  byId('reading').textContent = reading;
  for (const [name, value, interval] of figures) {
    const row = byId('figures').querySelector(`[data-measure="${name}"]`);
    row.cells[1].textContent = value;
    row.cells[2].textContent = interval;
  }
  for (const row of byId('kinds').tBodies[0].rows) {
    row.cells[1].textContent = number(totals.kinds[data.kinds.indexOf(row.dataset.kind)]);
  }
  if (isDetector) {
    byId('flag').textContent = `--score-thr ${Number(threshold.toPrecision(4))}`;
    byId('reset').disabled = step === data.chosenStep;
  }
}

const fixedColumns = ['mask AP', 'AP', 'AP50', 'IoU'].filter((column) => column in data.classes[0]);

function weakestFirst() {
  // A class with no labels has no score, and comes last.
  const score = (label) => data.classes[label][fixedColumns[0] ?? 'recall'] ?? 2;
  return [...names.keys()].sort((first, second) => score(first) - score(second));
}

function smallCurve(curve) {
  if (!curve) return '';
  const points = curve.recall.map((recall, index) => `${recall},${1 - curve.precision[index]}`).join(' ');
  const frame = { class: 'curve', viewBox: '-0.02 -0.04 1.04 1.08', preserveAspectRatio: 'none' };
  return svg('svg', frame, [svg('polyline', { points })]);
}

function showClasses() {
  const hasCurves = data.curves.some(Boolean);
  const headings = ['Class', ...fixedColumns, 'recall', 'precision', unit, 'predicted', 'right'];
  if (hasCurves) headings.push('curve');
  const rows = weakestFirst().map((label) => {
    const sums = totals.classes[label];
    const button = html('button', { class: 'name' }, [names[label]]);
    button.onclick = () => goToImages('mistakes', label);
    const values = [
      ...fixedColumns.map((column) => percent(data.classes[label][column])),
      percent(sums.right / sums.true),
      percent(sums.right / sums.predicted),
      number(sums.true),
      number(sums.predicted),
      number(sums.right),
    ];
    if (hasCurves) values.push(smallCurve(data.curves[label]));
    return html('tr', {}, [html('th', {}, [button]), ...values.map(cell)]);
  });
  fillTable('classes', headings.map((heading) => html('th', {}, [heading])), rows);
}

function matrixRow(name, entries) {
  const counts = entries.map((entry) => (entry && totals.cells.get(cellKey(...entry))?.count) ?? 0);
  const sum = counts.reduce((first, second) => first + second);
  const cells = entries.map((entry, column) => {
    const node = cell(entry ? number(counts[column]) : '');
    if (counts[column]) {
      const rgb = entry[0] === RIGHT ? '40 140 70' : '210 60 40';
      node.style.background = `rgb(${rgb} / ${0.08 + (0.5 * counts[column]) / sum})`;
    }
    return node;
  });
  return html('tr', {}, [nameCell('th', name), ...cells]);
}

function showMatrix() {
  const labels = [...names.keys()];
  const rows = labels.map((truth) => {
    const entries = labels.map((predicted) => [truth === predicted ? RIGHT : WRONG_CLASS, truth, predicted]);
    if (isDetector) entries.push([POOR_BOX, truth, truth], [MISSED, truth, NONE]);
    return matrixRow(names[truth], entries);
  });
  const headings = ['Label\u00a0↓ Model\u00a0→', ...names];
  if (isDetector) {
    headings.push('(poor box)', '(missed)');
    for (const kind of [DUPLICATE, BACKGROUND]) {
      const entries = labels.map((predicted) => [kind, NONE, predicted]);
      rows.push(matrixRow(`(${data.kinds[kind]})`, [...entries, null, null]));
    }
  }
  fillTable('confusion', headings.map((heading) => nameCell('th', heading)), rows);
  byId('confusion-hint').textContent = 'Each row is a class of the labels, and each column is what the model said.';
}

function showCommonConfusions() {
  const mistakes = [...totals.cells.values()].filter((entry) => entry.kind !== RIGHT);
  mistakes.sort((first, second) => second.count - first.count);
  const rows = mistakes.slice(0, MAX_LISTED_CONFUSIONS).map((entry) => html('tr', {}, [
    nameCell('th', names[entry.truth] ?? '–'),
    nameCell('td', names[entry.predicted] ?? '–'),
    cell(number(entry.count)),
    cell(data.kinds[entry.kind]),
  ]));
  const headings = [
    html('th', {}, ['Label']),
    html('th', { class: 'text' }, ['Model']),
    html('th', {}, ['Number']),
    html('th', {}, ['Outcome']),
  ];
  fillTable('confusion', headings, rows);
  byId('confusion-hint').textContent = rows.length < mistakes.length
    ? `These are the ${rows.length} most common of ${number(mistakes.length)} different mistakes. report.json has all.`
    : 'These are all mistakes, the most common first.';
}

// Plots

function ticksUpTo(largest, smallestGap) {
  const rough = Math.max(largest / 5, smallestGap);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.max(1, Math.ceil(largest / gap)) + 1 }, (_, index) => index * gap);
}

// Returns an empty plot, and the functions that place a value on each of its axes.
function plotFrame(xTitle, xTicks, yTitle, yTicks) {
  const x = (value) => 56 + (320 * value) / xTicks.at(-1);
  const y = (value) => 240 - (230 * value) / yTicks.at(-1);
  const text = (content, attributes) => svg('text', { 'text-anchor': 'middle', ...attributes }, [content]);
  const plot = svg('svg', { viewBox: '0 0 400 280', role: 'img', 'aria-label': `${yTitle} against ${xTitle}` });
  for (const tick of xTicks) {
    plot.append(svg('line', { class: 'grid', x1: x(tick), x2: x(tick), y1: y(0), y2: y(yTicks.at(-1)) }));
    plot.append(text(number(tick), { x: x(tick), y: 256 }));
  }
  for (const tick of yTicks) {
    plot.append(svg('line', { class: 'grid', x1: x(0), x2: x(xTicks.at(-1)), y1: y(tick), y2: y(tick) }));
    plot.append(text(number(tick), { x: 50, y: y(tick) + 4, 'text-anchor': 'end' }));
  }
  plot.append(text(xTitle, { x: 216, y: 275 }), text(yTitle, { transform: 'translate(12 125) rotate(-90)' }));
  return { plot, x, y };
}

const largestOf = (values) => values.reduce((first, second) => Math.max(first, second), 0);

function showCounts() {
  const ticks = ticksUpTo(largestOf(totals.images.map((image) => Math.max(image.true, image.predicted))), 1);
  const { plot, x, y } = plotFrame('True count', ticks, 'Predicted count', ticks);
  plot.append(svg('line', { class: 'diagonal', x1: x(0), y1: y(0), x2: x(ticks.at(-1)), y2: y(ticks.at(-1)) }));
  plot.append(svg('text', { x: 62, y: 26 }, ['too high']), svg('text', { x: 326, y: 232 }, ['too low']));

  const imagesByPoint = new Map();
  for (const image of totals.images) {
    const key = `${image.true} ${image.predicted}`;
    if (!imagesByPoint.has(key)) imagesByPoint.set(key, []);
    imagesByPoint.get(key).push(image);
  }
  for (const images of imagesByPoint.values()) {
    const [image] = images;
    const others = images.length > 1 ? ` and ${number(images.length - 1)} more` : '';
    const title = svg('title', {}, [`${image.file}${others}: ${describeCount(image)}`]);
    const point = svg('circle', { cx: x(image.true), cy: y(image.predicted), r: others ? 7 : 5 }, [title]);
    point.onclick = () => (others ? goToPoint(images) : openViewer(image.index));
    plot.append(point);
  }
  byId('counts').replaceChildren(plot);
}

function showTraining() {
  for (const { title, steps, values } of data.training) {
    const { plot, x, y } = plotFrame('Step', ticksUpTo(largestOf(steps), 1), title, ticksUpTo(largestOf(values), 0.001));
    const points = steps.map((trainingStep, index) => [x(trainingStep), y(values[index])]);
    plot.append(svg('polyline', { points: points.join(' ') }));
    if (points.length <= 50) plot.append(...points.map(([cx, cy]) => svg('circle', { cx, cy, r: 3 })));
    byId('training').append(html('div', { class: 'plot' }, [plot]));
  }
}

// Pictures

function describeCount(image) {
  const error = image.predicted - image.true;
  const direction = error > 0 ? 'too high' : 'too low';
  const verdict = error ? `${number(Math.abs(error))} ${direction}` : 'exact';
  return `counted ${number(image.predicted)} of ${number(image.true)}, ${verdict}`;
}

function describeResult(image) {
  if (data.task === 'classification') {
    const [row] = image.rows;
    const score = data.scores[image.index].toFixed(2);
    return `Labelled ${names[outcomes.true[row]]}, predicted ${names[outcomes.predicted[row]]} (${score}).`;
  }
  if (isDetector) {
    const kinds = [...data.kinds.keys()].filter((kind) => kind !== RIGHT && image.kinds[kind]);
    const mistakes = kinds.map((kind) => `${number(image.kinds[kind])} ${data.kinds[kind]}`).join(', ');
    return `${mistakes || 'No mistake'}; ${describeCount(image)}.`;
  }
  const wrongRows = image.rows.filter((row) => outcomes.kind[row] !== RIGHT);
  if (!wrongRows.length) return 'No mistake.';
  const [row] = wrongRows.sort((first, second) => outcomes.count[second] - outcomes.count[first]);
  const confusion = `${names[outcomes.true[row]]} taken for ${names[outcomes.predicted[row]]}`;
  return `${percent(image.mistakes / image.true)} of the pixels are wrong, most often ${confusion}.`;
}

function describeChange(image) {
  const change = changeOfFile.get(image.file);
  if (!change) return '';
  if (data.task === 'classification') return ` The old model was ${change.before ? 'wrong' : 'right'}.`;
  if (!isDetector) return ` The old model had ${percent(change.before / image.true)} wrong.`;
  const objects = `objects mended: ${change.mended.length}, lost: ${change.broken.length}`;
  return ` Mistakes of the old model: ${number(change.before)}; ${objects}.`;
}

function rectangle([x1, y1, x2, y2], className, title) {
  return svg('rect', { class: className, x: x1, y: y1, width: x2 - x1, height: y2 - y1 }, [svg('title', {}, [title])]);
}

function ring([x1, y1, x2, y2], className, margin) {
  const centre = { cx: (x1 + x2) / 2, cy: (y1 + y2) / 2 };
  return svg('ellipse', { class: className, ...centre, rx: 0.7 * (x2 - x1) + margin, ry: 0.7 * (y2 - y1) + margin });
}

function describeOutcome(row, picture) {
  const kind = outcomes.kind[row];
  const truth = names[outcomes.true[row]];
  if (kind === MISSED) return `missed ${truth}`;
  const prediction = `${names[outcomes.predicted[row]]} ${picture.scores[outcomes.detection[row]].toFixed(2)}`;
  return kind === WRONG_CLASS ? `${prediction}, labelled ${truth}` : prediction;
}

function boxLayer(image, picture, { layer, pointers, textSize }) {
  const [height, width] = picture.size;
  const side = Math.max(height, width);
  const overlay = svg('svg', { class: 'overlay', viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none' });
  const hasFewMistakes = image.mistakes <= MAX_NAMED_BOXES;
  for (const crowd of picture.crowds) {
    overlay.append(rectangle(picture.objects[crowd], 'crowd', 'crowd, not scored'));
  }
  // The right boxes come first, so that the mistakes are drawn over them.
  const rows = image.rows.toSorted((first, second) => outcomes.kind[first] - outcomes.kind[second]);
  for (const row of rows) {
    const kind = outcomes.kind[row];
    if (kind === RIGHT && layer === 'wrong') continue;
    const label = picture.objects[outcomes.object[row]];
    const box = picture.detections[outcomes.detection[row]] ?? label;
    const text = describeOutcome(row, picture);
    if (kind === POOR_BOX) overlay.append(rectangle(label, 'poor-box label', 'the label of a poor box'));
    overlay.append(rectangle(box, cssClass(kind), `${data.kinds[kind]}: ${text}`));
    if (kind === RIGHT || !hasFewMistakes) continue;
    if (Math.max(box[2] - box[0], box[3] - box[1]) < SMALL_BOX * side) {
      overlay.append(ring(box, cssClass(kind), side / 70));
    }
    if (textSize) {
      const size = textSize * width;
      const isAtRight = box[0] > 0.6 * width;
      const place = { x: box[isAtRight ? 2 : 0], y: Math.max(size, box[1] - size / 3) };
      const style = { class: cssClass(kind), 'font-size': size, 'text-anchor': isAtRight ? 'end' : 'start' };
      overlay.append(svg('text', { ...place, ...style }, [text]));
    }
  }
  for (const box of pointers) {
    overlay.append(ring(box, 'pointer', side / 35));
  }
  return overlay;
}

// `pointers` are boxes to draw attention to. `textSize` is the size of the boxes' names, in widths of the picture.
function drawPicture(image, { layer = isDetector ? 'all' : 'wrong', pointers = [], textSize = 0 }) {
  const picture = data.pictures[image.index];
  if (!picture) return html('p', { class: 'no-picture' }, ['No picture: the page has no room for it.']);
  const node = html('div', { class: 'picture' }, [html('img', { src: picture.photo, alt: image.file })]);
  if (isDetector && layer !== 'none') node.append(boxLayer(image, picture, { layer, pointers, textSize }));
  if (picture[layer]) node.append(html('img', { class: 'overlay', src: picture[layer], alt: '' }));
  return node;
}

function card(image, note, pointers) {
  const button = html('button', { 'aria-label': `Enlarge ${image.file}` }, [drawPicture(image, { pointers })]);
  button.onclick = () => openViewer(image.index, pointers);
  return html('figure', {}, [button, html('figcaption', {}, [html('strong', {}, [image.file]), note])]);
}

function openViewer(index, pointers = []) {
  viewed = { index, pointers };
  byId('zoom').value = 1;
  byId('viewer').showModal();
  showViewer();
}

async function showViewer() {
  const image = totals.images[viewed.index];
  const picture = data.pictures[viewed.index];
  const layer = byId('layer')?.value;
  byId('viewer-title').textContent = image.file;
  byId('viewer-note').textContent = describeResult(image) + describeChange(image);
  byId('viewer-key').replaceChildren(...(data.task === 'segmentation' ? classKey(image, layer) : []));

  const frame = byId('viewer-picture');
  let width = frame.clientWidth;
  if (picture) {
    const photo = html('img', { src: picture.photo });
    await photo.decode();
    const fittingWidth = Math.min(frame.offsetWidth, (frame.offsetHeight * photo.naturalWidth) / photo.naturalHeight);
    width = Math.floor(fittingWidth * byId('zoom').value);
  }
  const centreX = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  const centreY = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  const node = drawPicture(image, { layer, pointers: viewed.pointers, textSize: 13 / width });
  node.style.width = `${width}px`;
  await node.querySelector('img')?.decode();
  frame.replaceChildren(node);
  frame.scrollLeft = centreX * frame.scrollWidth - frame.clientWidth / 2;
  frame.scrollTop = centreY * frame.scrollHeight - frame.clientHeight / 2;
}

function classKey(image, layer) {
  const entry = (attributes, name) => html('span', {}, [html('span', attributes), name]);
  if (layer === 'wrong') return [entry({ class: 'swatch wrong-class' }, 'wrong pixels')];
  if (layer === 'none') return [];
  const column = layer === 'truth' ? outcomes.true : outcomes.predicted;
  const labels = new Set(image.rows.map((row) => column[row]));
  return [...labels].map((label) => entry({ class: 'swatch', style: `--colour: rgb(${data.colours[label]})` }, names[label]));
}

// The list of images

let filesAtPoint = new Set(); // the images behind the selected point of the plot of counts

function isShown(image, show, label) {
  const involvesClass = (row) => label === NONE || outcomes.true[row] === label || outcomes.predicted[row] === label;
  if (show === 'mistakes') return image.rows.some((row) => outcomes.kind[row] !== RIGHT && involvesClass(row));
  if (data.kinds.includes(show)) {
    return image.rows.some((row) => data.kinds[outcomes.kind[row]] === show && involvesClass(row));
  }
  if (label !== NONE && !image.rows.some(involvesClass)) return false;
  const change = changeOfFile.get(image.file);
  switch (show) {
    case 'high': return image.predicted > image.true;
    case 'low': return image.predicted < image.true;
    case 'mended': return change && (change.after < change.before || change.mended?.length);
    case 'broken': return change && (change.after > change.before || change.broken?.length);
    case 'point': return filesAtPoint.has(image.file);
    default: return true;
  }
}

function badness(image) {
  if (isDetector) return image.mistakes;
  if (data.task === 'classification') return image.mistakes * data.scores[image.index];
  return image.mistakes / Math.max(image.true, 1);
}

const ORDERS = {
  worst: (first, second) => badness(second) - badness(first),
  count: (first, second) => Math.abs(second.predicted - second.true) - Math.abs(first.predicted - first.true),
  name: (first, second) => first.file.localeCompare(second.file, 'en', { numeric: true }),
};

function showGallery() {
  const show = byId('show').value;
  const label = Number(byId('class').value);
  const search = byId('search').value.toLowerCase();
  const images = totals.images.filter((image) => image.file.toLowerCase().includes(search) && isShown(image, show, label));
  images.sort(ORDERS[byId('sort').value]);

  const cards = images.slice(0, cardLimit).map((image) => {
    const changedObjects = changeOfFile.get(image.file)?.[show] ?? [];
    const pointers = changedObjects.map((object) => data.pictures[image.index]?.objects[object]);
    return card(image, describeResult(image) + describeChange(image), pointers);
  });
  const pictured = images.filter((image) => image.index in data.pictures).length;
  byId('gallery').replaceChildren(...cards);
  byId('tally').textContent = `Matching images: ${number(images.length)} of ${number(data.files.length)}. `
    + `With a picture: ${number(pictured)}. Shown: ${number(cards.length)}. Select a picture to enlarge it.`;
  if (isDetector && ['mended', 'broken'].includes(show)) {
    byId('tally').append(' A white ring marks each object that changed.');
  }
  byId('more').hidden = cards.length === images.length;
}

function restartGallery() {
  cardLimit = CARDS_AT_ONCE;
  showGallery();
}

function goToImages(show, label = NONE) {
  byId('show').value = show;
  byId('class').value = label;
  byId('search').value = '';
  restartGallery();
  byId('images').scrollIntoView();
}

function goToPoint(images) {
  filesAtPoint = new Set(images.map((image) => image.file));
  if (!byId('show').querySelector('[value="point"]')) {
    byId('show').append(html('option', { value: 'point' }, ['the selected point']));
  }
  goToImages('point');
}

function showSuspects() {
  const cards = data.suspects.map(({ file, note, box }) => card(totals.images[indexOfFile.get(file)], note, box ? [box] : []));
  byId('suspects').replaceChildren(...cards);
}

// Start

function showStep(newStep) {
  step = newStep;
  totals = addUp();
  showHeadline();
  showClasses();
  if (names.length <= MAX_MATRIX_CLASSES) {
    showMatrix();
  } else {
    showCommonConfusions();
  }
  if (isDetector) showCounts();
  showGallery();
  showSuspects();
}

for (const label of weakestFirst()) {
  byId('class').append(html('option', { value: label }, [names[label]]));
}
for (const id of ['show', 'class', 'sort', 'search']) {
  byId(id).oninput = restartGallery;
}
for (const button of document.querySelectorAll('[data-show]')) {
  button.onclick = () => goToImages(button.dataset.show);
}
for (const cards of document.querySelectorAll('.cards')) {
  cards.classList.toggle('small', data.task === 'classification');
}
byId('more').onclick = () => {
  cardLimit += 4 * CARDS_AT_ONCE;
  showGallery();
};
byId('close').onclick = () => byId('viewer').close();
byId('zoom').oninput = showViewer;
byId('layer')?.addEventListener('input', showViewer);
if (isDetector) {
  byId('threshold').oninput = () => showStep(Number(byId('threshold').value));
  byId('reset').onclick = () => {
    byId('threshold').value = data.chosenStep;
    showStep(data.chosenStep);
  };
}
showStep(step);
showTraining();
document.body.dataset.ready = 'true';
