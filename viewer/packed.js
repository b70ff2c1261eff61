// Undoes PACKED_COLUMN of src/export/html.c.

const [FIRST_DIGIT, FIRST_LAST_DIGIT, DIGIT_VALUES] = [35, 93, 32];
/** "C" stands for "<", which could end the script that holds the profile. */
const [STAND_IN, STOOD_FOR] = [67, 60];

class NumberReader {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.at = 0;
  }

  next() {
    let number = 0;
    let scale = 1;
    let code = this.text.charCodeAt(this.at++);
    for (; code < FIRST_LAST_DIGIT; code = this.text.charCodeAt(this.at++), scale *= DIGIT_VALUES)
      number += ((code === STAND_IN ? STOOD_FOR : code) - FIRST_DIGIT) * scale;
    return number + (code - FIRST_LAST_DIGIT) * scale;
  }
}

/**
 * @template {Int8Array | Int32Array | Float64Array} T
 * @param {string} text @param {new (length: number) => T} Type
 */
export function unpack(text, Type) {
  const reader = new NumberReader(text);
  const column = new Type(reader.next());
  for (let row = 0; row < column.length; ) {
    const number = reader.next();
    const value = number & 2 ? 0 - Math.floor(number / 4) : Math.floor(number / 4);
    if (number & 1) column.fill(value, row, (row += reader.next()));
    else column[row++] = value;
  }
  return column;
}
