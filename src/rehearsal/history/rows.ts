// Splits a job history into rows, whether its cells are separated by a character or aligned as `sacct` prints them.
import { CsvError, parse } from 'csv-parse/sync';
import { messageOf } from '../../core/text.js';
import { squash } from '../../drivers/inventory/file/columns.js';

const TITLE_LINES_MAX = 50;
const HEADER_LENGTH_MAX = 65_536;
const ALIGNED = ' ';
const SEPARATORS = ['|', ',', ';', '\t', ALIGNED];
/** The line that `sacct` draws below its aligned titles. */
const RULE = /^[ -]*--[ -]*$/;

export interface Table {
  /** In lower case, with only their letters and digits. */
  titles: string[];
  separator: string;
  /** Visits each row that holds anything. What `visit` throws gets the line's number. */
  forEachRow(visit: (cells: string[]) => void): void;
}

type Span = { start: number; end: number };
type Visit = (cells: string[], line: number) => void;

/** The table below the first line that `isHeader` accepts. */
export function findTable(text: string, isHeader: (titles: string[]) => boolean): Table | undefined {
  const top = text.split('\n', TITLE_LINES_MAX + 1);
  for (const [index, line] of top.entries()) {
    if (line.length > HEADER_LENGTH_MAX) break;
    if (line.startsWith('# ')) continue;
    for (const separator of SEPARATORS) {
      const titles = splitAt(separator, line).map(squash);
      if (!isHeader(titles)) continue;
      const body = text.slice(top.slice(0, index + 1).join('\n').length + 1);
      const forEachRow: Table['forEachRow'] = (visit) =>
        forEachLine(body, separator, index + 2, (cells, number) => {
          try {
            if (isData(cells, titles)) visit(cells);
          } catch (error) {
            throw new Error(`line ${number}: ${messageOf(error)}`, { cause: error });
          }
        });
      return { titles, separator, forEachRow };
    }
  }
  return undefined;
}

function isData(cells: readonly string[], titles: readonly string[]): boolean {
  const first = cells.find((cell) => cell !== '');
  // A spreadsheet's "#N/A" is a fault to name, and not a comment.
  if (first === undefined || /^(#(?![A-Z])|```)/.test(first)) return false;
  // Several outputs may have been appended to one file.
  if (titles.every((title, at) => title === squash(cells[at] ?? ''))) return false;
  if (cells.slice(titles.length).some((cell) => cell !== '')) {
    throw new Error(`it has ${cells.length} cells and the header ${titles.length}; does a cell hold the separator?`);
  }
  return true;
}

function forEachLine(body: string, separator: string, firstLine: number, visit: Visit): void {
  // sacct quotes nothing, so a quote in a job's name must not be taken for the start of a cell.
  if (separator !== '|' && separator !== ALIGNED) return forEachCsvRecord(body, separator, firstLine, visit);
  let columns: Span[] = [];
  for (const [index, line] of body.split('\n').entries()) {
    if (RULE.test(line)) {
      columns = [...line.matchAll(/-+/g)].map((dashes) => ({
        start: dashes.index,
        end: dashes.index + dashes[0].length,
      }));
      continue;
    }
    const cells = separator === ALIGNED ? cellsInPlace(columns, line) : undefined;
    visit(cells ?? splitAt(separator, line), firstLine + index);
  }
}

/** An aligned cell may be empty or hold spaces, so only its place tells which it is. sacct counts places in bytes. */
function cellsInPlace(columns: readonly Span[], line: string): string[] | undefined {
  const fits = (text: string): boolean => columns.length > 0 && columns.every(({ end }) => (text[end] ?? ' ') === ' ');
  const text = [Buffer.from(line).toString('latin1'), line].find(fits);
  return text === undefined ? undefined : columns.map(({ start, end }) => text.slice(start, end).trim());
}

function forEachCsvRecord(body: string, delimiter: string, firstLine: number, visit: Visit): void {
  let line = firstLine;
  const on_record = (cells: string[], { lines }: { lines: number }): null => {
    visit(cells.map(tidy), line);
    line = firstLine + lines;
    return null;
  };
  try {
    parse(body, { delimiter, record_delimiter: '\n', relax_column_count: true, relax_quotes: true, on_record });
  } catch (error) {
    throw error instanceof CsvError ? new Error(`line ${line}: a quote opens here and never closes`) : error;
  }
}

function splitAt(separator: string, line: string): string[] {
  return (separator === ALIGNED ? line.trim().split(/\s+/) : line.split(separator)).map(tidy);
}

function tidy(cell: string): string {
  return cell
    .replace(/\p{Cf}/gu, '')
    .trim()
    .replace(/^"\s*(.*?)"$/, '$1');
}
