// Reads a terminal's colours (SGR). Every other escape stays in the text, and no code can hide text:
// colours come from the theme's eight, and backgrounds are only a tint.
const SGR = /\x1b\[([0-9;:]*)m/;
const switches = {
  1: { bold: true }, 2: { dim: true }, 3: { italic: true }, 4: { underline: true },
  22: { bold: false, dim: false }, 23: { italic: false }, 24: { underline: false }, 39: { fg: false }, 49: { bg: false },
};

// nearest is the one of the eight whose channels are the strong ones of this colour.
const nearest = (rgb) => rgb.reduce((sum, value, i) => sum + (value > 0.6 * Math.max(...rgb) ? 2 ** i : 0), 0) % 8;

function indexed(n) {
  if (n < 16) return n % 8;
  return n > 231 ? 0 : nearest([36, 6, 1].map((step) => Math.floor((n - 16) / step) % 6));
}

// extended takes the arguments of the codes 38, 48 and 58 off the list.
const extended = (list) => (list.shift() === 5 ? indexed(list.shift() ?? 0) : nearest(list.splice(0, 3)));

function apply(before, parameters) {
  let style = { ...before };
  const groups = parameters.split(';');
  while (groups.length) {
    const [code, ...own] = groups.shift().split(':').map(Number);
    const layer = { 3: 'fg', 9: 'fg', 4: 'bg', 10: 'bg' }[Math.floor(code / 10)];
    if (code === 0) style = {};
    else if ([38, 48, 58].includes(code)) {
      if (own.length > 4) own.splice(1, 1); // the colour space
      const colour = extended(own.length ? own : groups.splice(0, groups[0] === '5' ? 2 : 4).map(Number));
      if (layer) style[layer] = `${layer}${colour}`;
    } else if (layer && code % 10 < 8) style[layer] = `${layer}${code % 10}`;
    else Object.assign(style, switches[code]);
  }
  return style;
}

// coloured splits one line into { text, classes }. A colour ends with its line.
export function coloured(line) {
  let style = {};
  return line.split(SGR).flatMap((piece, i) => {
    if (i % 2) style = apply(style, piece);
    const classes = Object.entries(style).flatMap(([name, value]) => (value === true ? name : value || [])).join(' ');
    return i % 2 || !piece ? [] : { text: piece, classes };
  });
}

export const uncoloured = (line) => line.replace(new RegExp(SGR, 'g'), '');
