import { printable } from '../../../core/text.js';

/** Markup that we wrote. Only `markup` makes it, so any other string is text, and is escaped. */
class Markup {
  constructor(readonly source: string) {}
}
export type { Markup };

export type Content = Markup | string | number | false | undefined | readonly Content[];

export function markup(parts: TemplateStringsArray, ...values: Content[]): Markup {
  return new Markup(parts.map((part, at) => part + sourceOf(values[at])).join(''));
}

function sourceOf(content: Content): string {
  if (content === false || content === undefined) return '';
  if (content instanceof Markup) return content.source;
  if (typeof content === 'object') return content.map(sourceOf).join('');
  return printable(String(content)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A column with nothing in it is left out. On a phone, each row of a wide table is set as a list. */
export function tableOf(head: readonly string[], rows: readonly (readonly Content[])[]): Markup {
  const used = head.flatMap((_, at) => (rows.some((row) => row[at]) ? [at] : []));
  const body = rows.map(
    (row) => markup`<tr>${used.map((at) => markup`<td data-title="${head[at]}">${row[at]}</td>`)}</tr>\n`,
  );
  return markup`<table${used.length > 2 && markup` class="wide"`}><thead><tr>${used.map((at) => markup`<th>${head[at]}</th>`)}</tr></thead><tbody>${body}</tbody></table>`;
}
