import { isUtf8 } from 'node:buffer';

/** The text of a file as editors and spreadsheets save it, without its byte-order mark and with `\n` line ends. */
export function decodeText(bytes: Buffer): string {
  const text = new TextDecoder(encodingOf(bytes)).decode(bytes);
  if (text.includes('\0')) {
    const line = text.slice(0, text.indexOf('\0')).split('\n').length;
    throw new Error(`line ${line} has a zero byte; save the file as plain text, in UTF-8 or UTF-16`);
  }
  return text.replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)));
}

function encodingOf(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  // In UTF-16, every ASCII character has one zero byte, and its side gives the byte order away.
  const start = bytes.subarray(0, 1024);
  const zerosAt = (side: number): number => start.filter((byte, at) => byte === 0 && at % 2 === side).length;
  if (zerosAt(1) > start.length / 4) return 'utf-16le';
  if (zerosAt(0) > start.length / 4) return 'utf-16be';
  // What Excel's plain "CSV" is on Western systems.
  return isUtf8(bytes) ? 'utf-8' : 'windows-1252';
}
