// Undoes PACKED_COLUMN of src/export/html.c.

const [FIRST_DIGIT, FIRST_LAST_DIGIT, DIGIT_VALUES] = [35, 93, 32];
/** "C" stands for "<", which could end the script that holds the profile. */
const [STAND_IN, STOOD_FOR] = [67, 60];

/** @param {string} text */
function readNumbers(text) {
  const codes = new TextEncoder().encode(text);
  const numbers = new Float64Array(codes.length);
  for (let at = 0, count = 0, number = 0, scale = 1; at < codes.length; at++) {
    const code = codes[at];
    if (code < FIRST_LAST_DIGIT) {
      number += ((code === STAND_IN ? STOOD_FOR : code) - FIRST_DIGIT) * scale;
      scale *= DIGIT_VALUES;
    } else {
      numbers[count++] = number + (code - FIRST_LAST_DIGIT) * scale;
      number = 0;
      scale = 1;
    }
  }
  return numbers;
}

/**
 * @template {Int8Array | Int32Array | Float64Array} T
 * @param {string} text @param {new (length: number) => T} Type
 */
export function unpack(text, Type) {
  const numbers = readNumbers(text);
  const column = new Type(numbers[0]);
  for (let row = 0, at = 1; row < column.length; ) {
    const number = numbers[at++];
    const value = Math.floor(number / 4) * (number & 2 ? -1 : 1);
    if (number & 1) column.fill(value, row, (row += numbers[at++]));
    else column[row++] = value;
  }
  return column;
}
