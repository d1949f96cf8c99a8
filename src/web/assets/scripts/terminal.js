// Output as a terminal would show it, however it is split into reads. Nothing in it can become markup.
//
// Lines are kept in blocks. Only a block that has changed is drawn again, and the browser lays out only those in view.

import { PLAIN, styled, withCodes, withLink } from './styles.js';

// A longer line goes on in the next.
const COLUMNS = 10_000;
// How far the cursor can jump.
const [SCREEN_ROWS, SCREEN_COLUMNS] = [100, 500];
const [BLOCK_LINES, BLOCK_LETTERS] = [200, 20_000];
// Past this the oldest blocks go. It is more than a run's log keeps.
const MOST_LETTERS = 3 << 20;
const LONGEST_CODE = 4096;

const TOKEN = new RegExp([
  /(?<text>[^\x00-\x1f\x7f-\x9f]+)/,
  /\x1b\[(?<parameters>[0-?]*)[ -/]*(?<command>[@-~])/,
  /\x1b(?<string>[\]PX^_][^\x07\x1b\n]*)(?:\x07|\x1b\\)/,
  /\x1b(?<short>[ -/]*[0-~])/,
  /(?<control>[^])/,
].map((part) => part.source).join('|'), 'g');
const UNFINISHED_CODE = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)$/;
const SHORT_COMMANDS = { 7: 's', 8: 'u', M: 'A' };
const ADDRESS = /(https?:\/\/(?:[^\s<>"'`()]|\([^\s<>"'`()]*\))+(?<![.,;:!?\]]))/;
const TAB_COLUMNS = 8;

// A line is kept with one UTF-16 unit for each column. So a letter that is two columns wide and has one unit gets a filler.
const FILLER = '\uffff';
const WIDE = '[\\u1100-\\u115f\\u2e80-\\ua4cf\\uac00-\\ud7a3\\uf900-\\ufaff\\ufe30-\\ufe6f\\uff01-\\uff60\\uffe0-\\uffe6]';
const WIDE_LETTER = new RegExp(WIDE, 'g');
const HALF_LETTER = new RegExp(`${WIDE}(?!${FILLER})|(?<!${WIDE})${FILLER}|\\p{Surrogate}`, 'gu');
const toColumns = (text) => text.replace(WIDE_LETTER, `$&${FILLER}`);
const fromColumns = (text) => (/[^\0-\u10ff]/.test(text) ? text.replace(HALF_LETTER, ' ').replaceAll(FILLER, '') : text);

// The parts of a line's `pieces`, each [text, style], from one column up to another.
function slice(pieces, from, to = Infinity) {
  let column = 0;
  const cut = ([text, style]) => {
    const start = column;
    column += text.length;
    return [text.slice(Math.max(from - start, 0), Math.max(to - start, 0)), style];
  };
  return pieces.map(cut).filter(([text]) => text);
}

function nodesOf(pieces) {
  const withLinks = ([text, style]) => (style.link || !text.includes('://')
    ? [styled(text, style)]
    : text.split(ADDRESS).map((part, place) => styled(part, place % 2 ? withLink(style, part) : style)));
  return pieces.map(([text, style]) => [fromColumns(text), style]).flatMap(withLinks);
}

// Keeps the nodes and the text that have not changed, so that a selection or the focus there survives.
function updateChildren(element, nodes) {
  const had = [...element.childNodes];
  nodes.forEach((node, place) => {
    const old = had[place];
    if (!old) element.append(node);
    else if (typeof node === 'string' && old.nodeType === Node.TEXT_NODE) updateText(old, node);
    else if (typeof node === 'string' || !old.isEqualNode(node)) old.replaceWith(node);
  });
  had.slice(nodes.length).forEach((old) => old.remove());
}

function updateText(node, text) {
  const { data } = node;
  let same = 0;
  while (same < text.length && data[same] === text[same]) same++;
  if (data !== text) node.replaceData(same, data.length, text.slice(same));
}

export class Terminal {
  #element;
  #blocks = [];
  #changed = new Set();
  #letters = 0;
  // The last lines, in which the cursor can move.
  #screen = [];
  #row = 0;
  #column = 0;
  #saved;
  #style = PLAIN;
  #unfinished = '';
  // The line and the columns that a search has found.
  #marked;
  hasDropped = false;

  constructor(element) {
    this.#element = element;
    this.#addLine();
  }

  write(more) {
    const all = this.#unfinished + more;
    this.#unfinished = all.slice(-LONGEST_CODE).match(UNFINISHED_CODE)?.[0] ?? '';
    for (const { groups } of all.slice(0, all.length - this.#unfinished.length).matchAll(TOKEN)) {
      const { text, parameters, command, string, short, control } = groups;
      if (text) this.#print(toColumns(text));
      else if (control === '\t') this.#column = Math.min(COLUMNS, (Math.floor(this.#column / TAB_COLUMNS) + 1) * TAB_COLUMNS);
      else if (control === '\n') this.#lineFeed();
      else if (control === '\r') this.#column = 0;
      else if (control === '\b') this.#moveTo(this.#row, this.#column - 1);
      else if (command && !/^[<-?]/.test(parameters)) this.#obey(command, parameters);
      else if (string?.startsWith(']8;')) this.#style = withLink(this.#style, string.split(';').slice(2).join(';'));
      else if (SHORT_COMMANDS[short]) this.#obey(SHORT_COMMANDS[short], '');
    }
    this.#draw();
  }

  #obey(command, parameters) {
    const [number, second] = parameters.split(';').map((part) => Number(part) || 0);
    const [count, row, column] = [number || 1, this.#row, this.#column];
    switch (command) {
      case 'm': this.#style = withCodes(this.#style, parameters); break;
      case 'A': return this.#moveTo(row - count, column);
      case 'B': return this.#moveTo(row + count, column);
      case 'C': return this.#moveTo(row, column + count);
      case 'D': return this.#moveTo(row, column - count);
      case 'E': return this.#moveTo(row + count, 0);
      case 'F': return this.#moveTo(row - count, 0);
      case 'G': return this.#moveTo(row, count - 1);
      // A log has no top of the screen, and clearing that must lose nothing. So both start a new line.
      case 'H': case 'f':
        this.#startFreshLine();
        return this.#moveTo(this.#row, (second || 1) - 1);
      case 'J': return number ? this.#startFreshLine() : this.#eraseBelow();
      case 'K':
        if (number === 1) return this.#replace(0, column + 1, ' '.repeat(column + 1), PLAIN);
        return this.#replace(number ? 0 : column, Infinity, '', PLAIN);
      case 'X': return this.#replace(column, column + Math.min(count, SCREEN_COLUMNS), ' '.repeat(Math.min(count, SCREEN_COLUMNS)), PLAIN);
      case 's': this.#saved = { line: this.#screen[row], column }; break;
      case 'u': if (this.#screen.includes(this.#saved?.line)) this.#moveTo(this.#screen.indexOf(this.#saved.line), this.#saved.column);
    }
  }

  #moveTo(row, column) {
    this.#row = Math.max(0, Math.min(row, this.#screen.length - 1));
    this.#column = Math.max(0, Math.min(column, Math.max(SCREEN_COLUMNS, this.#screen[this.#row].length)));
  }

  #print(text) {
    for (let start = 0; start < text.length;) {
      if (this.#column >= COLUMNS) this.#lineFeed();
      const part = text.slice(start, start + COLUMNS - this.#column);
      this.#replace(this.#column, this.#column + part.length, part, this.#style);
      this.#column += part.length;
      start += part.length;
    }
  }

  // Puts the text in place of these columns of the cursor's line.
  #replace(from, to, text, style) {
    const line = this.#screen[this.#row];
    const after = to < line.length ? slice(line.pieces, to) : [];
    const length = text ? Math.max(line.length, from + text.length) : Math.min(line.length, from);
    if (from < line.length) line.pieces = slice(line.pieces, 0, from);
    if (from > line.length && text) line.pieces.push([' '.repeat(from - line.length), PLAIN]);
    if (line.pieces.at(-1)?.[1] === style) line.pieces.at(-1)[0] += text;
    else if (text) line.pieces.push([text, style]);
    for (const piece of after) line.pieces.push(piece);
    this.#resize(line, length - line.length);
    line.length = length;
  }

  #resize({ block }, letters) {
    block.letters += letters;
    this.#letters += letters;
    this.#changed.add(block);
  }

  #lineFeed() {
    // A new line may push the first off the screen, which `#moveTo` allows for.
    if (this.#row === this.#screen.length - 1) this.#addLine();
    this.#moveTo(this.#row + 1, 0);
  }

  #startFreshLine() {
    this.#moveTo(Infinity, 0);
    if (this.#screen[this.#row].length) this.#lineFeed();
  }

  #eraseBelow() {
    this.#replace(this.#column, Infinity, '', PLAIN);
    for (const line of this.#screen.splice(this.#row + 1)) {
      line.block.lines.pop();
      this.#resize(line, -line.length - 1);
    }
    while (!this.#blocks.at(-1).lines.length) this.#remove(this.#blocks.pop());
  }

  #addLine() {
    let block = this.#blocks.at(-1);
    if (!block || block.lines.length >= BLOCK_LINES || block.letters >= BLOCK_LETTERS) {
      if (block) this.#changed.add(block);
      this.#blocks.push(block = { lines: [], letters: 0, element: this.#element.appendChild(document.createElement('div')) });
    }
    const line = { block, pieces: [], length: 0 };
    block.lines.push(line);
    this.#resize(line, 1);
    if (this.#screen.push(line) > SCREEN_ROWS) this.#screen.shift();
    while (this.#letters > MOST_LETTERS && this.#blocks[0] !== this.#screen[0].block) {
      this.#remove(this.#blocks.shift());
      this.hasDropped = true;
    }
  }

  #remove(block) {
    this.#letters -= block.letters;
    this.#changed.delete(block);
    block.element.remove();
  }

  #draw() {
    for (const block of this.#changed) {
      const nodes = [];
      // Plain text in a row is one node.
      let text = '';
      for (const line of block.lines) {
        for (const node of this.#nodesOfLine(line)) {
          if (typeof node !== 'string') nodes.push(...[text, node].filter(Boolean));
          text = typeof node === 'string' ? text + node : '';
        }
        if (line !== this.#screen.at(-1)) text += '\n';
      }
      updateChildren(block.element, [...nodes, text]);
      block.element.style.setProperty('--lines', block.lines.length);
    }
    this.#changed.clear();
    this.#element.classList.toggle('silent', this.#letters <= 1);
  }

  #nodesOfLine(line) {
    if (line !== this.#marked?.line) return nodesOf(line.pieces);
    const { from, to } = this.#marked;
    const mark = document.createElement('mark');
    mark.textContent = fromColumns(slice(line.pieces, from, to).map(([text]) => text).join(''));
    return [...nodesOf(slice(line.pieces, 0, from)), mark, ...nodesOf(slice(line.pieces, to))];
  }

  // The first few places that have this text, in either case.
  find(typed, most) {
    const wanted = toColumns(typed);
    const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'gi');
    const found = [];
    for (const line of this.#blocks.flatMap((block) => block.lines).filter((line) => line.length >= wanted.length)) {
      for (const { index } of line.pieces.map(([text]) => text).join('').matchAll(pattern)) {
        if (found.push({ line, from: index, to: index + wanted.length }) === most) return found;
      }
    }
    return found;
  }

  // Marks one of those places, or none.
  mark(place) {
    for (const { line } of [this.#marked, place].filter(Boolean)) this.#changed.add(line.block);
    this.#marked = place;
    this.#draw();
  }
}
