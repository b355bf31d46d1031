import { CsvError, parse } from 'csv-parse/sync';
import { NODE_KINDS } from '../../../core/site/node.js';
import { clip, messageOf } from '../../../core/text.js';
import { locateColumns, namesOfTitles, requireTitles, squash, type Column, type TableOptions } from './columns.js';

const ROWS_MAX = 250_000;
const TITLE_LINES_MAX = 50;
const HEADER_LENGTH_MAX = 65_536;
const DELIMITERS = [',', ';', '\t', '|'];

export interface Row {
  /** Counted as an editor counts lines. */
  number: number;
  cell(column: Column): string;
  cells: readonly string[];
}

/** A fault in one row of the file. */
export class RowError extends Error {
  constructor(row: number, problem: string) {
    super(`row ${row}: ${problem}`);
  }
}

export function inRow<T>(row: number, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new RowError(row, messageOf(error));
  }
}

/** Finds the header, and with it the delimiter, and returns the rows below it that are not empty. */
export function readTable(text: string, options: TableOptions): { header: string[]; columns: Column[]; rows: Row[] } {
  const top = text.split('\n', TITLE_LINES_MAX + 1);
  const isHeader = (titles: readonly string[]): boolean => {
    const names = namesOfTitles(titles, options.columns).flat().map(squash);
    return names.includes('id') && names.includes('kind');
  };
  const expected = options.columns
    ? `${Object.keys(options.columns).join(', ')}, with one column for id and one for kind`
    : 'id, kind, rack and nvlink_domain. For a table with other titles, see "mnme init"';
  const { index, delimiter, header } = findHeader(top, isHeader, expected);
  inRow(index + 1, () => requireTitles(header, options.columns));
  const positions = inRow(index + 1, () => locateColumns(header, options));
  const width = header.findLastIndex((title) => title !== '') + 1;

  const holdsNode = (line: string): boolean => {
    const kind = squash(cellsOf(line, delimiter)[positions.get('kind') ?? 0] ?? '');
    return (
      line.includes(delimiter) &&
      [...NODE_KINDS, ...Object.keys(options.kinds ?? {})].some((name) => squash(name) === kind)
    );
  };
  // Sorting a whole sheet does this.
  const stray = top.slice(0, index).findIndex(holdsNode);
  if (stray !== -1) throw new RowError(stray + 1, `this node is above the header, which is row ${index + 1}`);

  const rows: Row[] = [];
  const body = text.slice(top.slice(0, index + 1).join('\n').length + 1);
  forEachRecord(body, delimiter, index + 2, (cells, number) => {
    const filled = cells.filter((cell) => cell !== '');
    const isComment = cells.length === 1 && cells[0]?.startsWith('#');
    if (filled.length === 0 || isComment || header.every((title, at) => title === cells[at])) return;
    if (filled.some((cell) => cell.includes('\n') && cell.split('\n').slice(1).some(holdsNode))) {
      throw new RowError(number, 'a quote opens here and swallows the rows below it');
    }
    if (cells.length < width) {
      throw new RowError(number, `the header has ${width} cells and this row ${cells.length}; fill in the empty ones`);
    }
    const surplus = cells.slice(width).find((cell) => cell !== '');
    if (surplus) throw new RowError(number, `"${clip(surplus, 40)}" lies beyond the header's last column`);
    if (rows.length === ROWS_MAX) throw new RowError(number, `an inventory may have at most ${ROWS_MAX} nodes`);
    rows.push({ number, cells, cell: (column) => cells[positions.get(column) ?? cells.length] ?? '' });
  });
  return { header, columns: [...positions.keys()], rows };
}

/** The cells as they are written, for a table whose meaning is still to be guessed. */
export function surveyTable(
  text: string,
  isHeader: HeaderTest,
  expected: string,
): { header: string[]; rows: string[][] } {
  const top = text.split('\n', TITLE_LINES_MAX + 1);
  const { index, delimiter, header } = findHeader(top, isHeader, expected);
  const rows: string[][] = [];
  forEachRecord(text.slice(top.slice(0, index + 1).join('\n').length + 1), delimiter, index + 2, (cells) => {
    if (cells.length > 1 && cells.some(Boolean) && !isHeader(cells)) rows.push(cells);
  });
  return { header, rows };
}

type HeaderTest = (titles: readonly string[]) => boolean;

function findHeader(
  lines: readonly string[],
  isHeader: HeaderTest,
  expected: string,
): { index: number; delimiter: string; header: string[] } {
  for (const [index, line] of lines.entries()) {
    if (line.length > HEADER_LENGTH_MAX) break;
    for (const delimiter of DELIMITERS) {
      const header = cellsOf(line, delimiter);
      if (isHeader(header)) return { index, delimiter, header };
    }
  }
  throw new Error(`found no header: expected a row that names the columns ${expected}`);
}

const LENIENT = { record_delimiter: '\n', relax_column_count: true, relax_quotes: true, ltrim: true };

function cellsOf(line: string, delimiter: string): string[] {
  try {
    return parse(line, { ...LENIENT, delimiter })[0]?.map(tidy) ?? [];
  } catch {
    // A title may hold a lone quote.
    return line.split(delimiter).map(tidy);
  }
}

function forEachRecord(
  body: string,
  delimiter: string,
  firstRow: number,
  visit: (cells: string[], row: number) => void,
): void {
  let row = firstRow;
  const on_record = (cells: string[], { lines }: { lines: number }): null => {
    visit(cells.map(tidy), row);
    row = firstRow + lines;
    return null;
  };
  try {
    parse(body, { ...LENIENT, delimiter, on_record });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new RowError(row, error.code === 'CSV_QUOTE_NOT_CLOSED' ? 'a quote opens here and never closes' : error.code);
  }
}

/** Without padding, the invisible characters that pasting brings along, or the quotes that padding hid from the parser. */
function tidy(cell: string): string {
  if (/^[!#-~]*$/.test(cell)) return cell;
  const visible = cell
    .replace(/\p{Cf}/gu, '')
    .normalize()
    .trim();
  return visible.replace(/^"([^"]*)"$/, '$1').trim();
}
