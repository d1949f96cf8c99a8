// A terminal's colours and text styles. A style is an object that is never changed, so that text can share it.

export const PLAIN = Object.freeze({});

const FLAGS = {
  1: { bold: true }, 2: { faint: true }, 3: { italic: true }, 4: { underline: true }, 7: { inverse: true }, 8: { concealed: true },
  9: { struck: true }, 21: { underline: true }, 22: { bold: false, faint: false }, 23: { italic: false }, 24: { underline: false },
  27: { inverse: false }, 28: { concealed: false }, 29: { struck: false }, 39: { colour: null }, 49: { background: null },
};

const simplest = (style) => (Object.values(style).some(Boolean) ? style : PLAIN);
const rgb = (parts) => `rgb(${parts.map((part) => Math.min(255, Number(part) || 0)).join(' ')})`;

// The first sixteen are in the style sheet. A cube of colours and a row of greys follow.
function numbered(number) {
  if (number < 16) return `var(--terminal-${number})`;
  if (number >= 232) return rgb(Array(3).fill(10 * (number - 232) + 8));
  return rgb([36, 6, 1].map((size) => Math.floor((number - 16) / size) % 6).map((level) => level && 55 + 40 * level));
}

const BLACK = numbered(0);

// After the code 38, 48 or 58. It takes its own parameters from the list.
function extended(rest) {
  const kind = rest.shift();
  return kind === '5' ? numbered(Number(rest.shift()) || 0) : kind === '2' ? rgb(rest.splice(0, 3)) : null;
}

// The style after `ESC [ parameters m`.
export function withCodes(style, parameters) {
  const rest = parameters.split(';');
  let next = { ...style };
  while (rest.length) {
    const [first, ...own] = rest.shift().split(':');
    const code = Number(first);
    if (code === 0) next = { link: next.link };
    else if (code === 4 && own[0] === '0') next.underline = false;
    else if (FLAGS[code]) Object.assign(next, FLAGS[code]);
    else if ([38, 48, 58].includes(code)) {
      // With colons, a colour space may stand before the three numbers.
      const colour = extended(own.length > 4 ? [own[0], ...own.slice(2)] : own.length ? own : rest);
      if (code !== 58) next[code === 38 ? 'colour' : 'background'] = colour;
    } else if (code % 10 < 8 && [3, 4, 9, 10].includes(Math.floor(code / 10))) {
      next[[3, 9].includes(Math.floor(code / 10)) ? 'colour' : 'background'] = numbered((code % 10) + (code >= 90 ? 8 : 0));
    }
  }
  return simplest(next);
}

export const withLink = (style, link) => simplest({ ...style, link });

// The text as a node. Only a web address becomes a link, and it shows where it leads.
export function styled(text, style) {
  if (style === PLAIN) return text;
  const isLink = /^https?:\/\/\S+$/i.test(style.link ?? '');
  const node = document.createElement(isLink ? 'a' : 'span');
  if (isLink) Object.assign(node, { href: style.link, title: style.link, target: '_blank', rel: 'noopener noreferrer' });
  node.textContent = text;
  node.className = ['bold', 'faint', 'italic', 'underline', 'struck', 'concealed'].filter((name) => style[name]).join(' ');
  const [colour, background] = style.inverse ? [style.background ?? BLACK, style.colour ?? 'var(--terminal-text)'] : [style.colour, style.background];
  // The palette is light, to suit text. So it is darkened behind any text but black, which needs a background.
  const isDimmed = background?.startsWith('var') && colour !== BLACK;
  if (background) node.style.backgroundColor = isDimmed ? `color-mix(in srgb, ${background} 40%, black)` : background;
  if (colour) node.style.color = colour === BLACK && !background ? numbered(8) : colour;
  return node;
}
