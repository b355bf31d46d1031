import { isUtf8 } from 'node:buffer';

/** The text of a file as editors and spreadsheets save it, without its byte-order mark and with `\n` line ends. */
export function decodeText(bytes: Buffer): string {
  const text = new TextDecoder(encodingOf(bytes)).decode(bytes);
  if (text.includes('\0')) throw new Error('this is not a text file; save it as text, in UTF-8 or UTF-16');
  return text.replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)));
}

function encodingOf(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  // In UTF-16, every ASCII character has one zero byte, and its side gives the byte order away.
  const zeros = [...bytes.subarray(0, 1024).entries()].filter(([, byte]) => byte === 0);
  const odd = zeros.filter(([offset]) => offset % 2 === 1);
  if (zeros.length > 0) return odd.length * 2 > zeros.length ? 'utf-16le' : 'utf-16be';
  // What Excel's plain "CSV" is on Western systems.
  return isUtf8(bytes) ? 'utf-8' : 'windows-1252';
}
