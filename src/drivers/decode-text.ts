import iconv from 'iconv-lite';
import { chardet } from 'jschardet';

/** Windows-1252 is what Excel's plain "CSV" is on Western systems. */
const includeEncodings = ['utf-8', 'utf-8-sig', 'utf-16', 'utf-16-le', 'utf-16-be', 'windows-1252'];

/** The text of a file as editors and spreadsheets save it, without its byte-order mark and with `\n` line ends. */
export function decodeText(bytes: Buffer): string {
  // By default it would judge by the first 200 kB.
  const { encoding } = chardet.detect(bytes, { includeEncodings, maxBytes: Number.MAX_SAFE_INTEGER });
  const text = iconv.decode(bytes, encoding?.replace('-SIG', '') ?? 'utf-8');
  if (text.includes('\0')) {
    const line = text.slice(0, text.indexOf('\0')).split('\n').length;
    throw new Error(`line ${line} has a zero byte; save the file as plain text, in UTF-8 or UTF-16`);
  }
  return text.replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)));
}
