const ALPHABET = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

// In a workflow's sandbox, looking up a global costs more than all the arithmetic.
const { imul } = Math;

export const HASH_LENGTH = 8;

/**
 * 48 bits as eight characters. Not for secrets. The ledger stores nodes under this hash, so it can never change.
 * Two ids that collide only make work queue needlessly; among 100,000 nodes the chance is about 2 in 100,000.
 */
export function shortHash(text: string): string {
  let low = 0x6d6e6d65;
  let high = text.length;
  for (let at = 0; at < text.length; at++) {
    low = mixBits(low ^ text.charCodeAt(at));
    high = mixBits(high + low);
  }
  return toLetters(high) + toLetters(mixBits(low ^ (high >>> 8)));
}

function mixBits(value: number): number {
  const once = imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}

function toLetters(bits: number): string {
  return [0, 6, 12, 18].map((shift) => ALPHABET.charAt((bits >>> shift) & 63)).join('');
}

/** Tells whether two readings differ, without keeping the first. */
export function digestOf(value: unknown): string {
  return shortHash(JSON.stringify(value));
}
