/** The message of anything that was thrown, with those of its causes where they add to it. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause = error.cause === undefined ? '' : messageOf(error.cause);
  return error.message.includes(cause) ? error.message : `${error.message}: ${cause}`;
}

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** Keeps the end, which is where a program says what went wrong. */
export function clipStart(text: string, length: number): string {
  return text.length > length ? `…${text.slice(1 - length)}` : text;
}

/** Cuts between words, and closes the brackets that the cut would leave open. */
export function clipWords(text: string, length: number): string {
  if (text.length <= length) return text;
  const kept = text.slice(0, Math.max(0, length - 8)).replace(/[,;:.]?\s+\S*$/, '');
  const closers: string[] = [];
  for (const character of kept) {
    if (character === closers[0]) closers.shift();
    else if ('(['.includes(character)) closers.unshift(character === '(' ? ')' : ']');
  }
  return `${kept} …${closers.slice(0, 6).join('')}`;
}

export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount} ${amount === 1 ? noun : plural}`;
}

/** "a, b, c and 12 more" */
export function someOf(items: readonly string[], most = 3, separator = ', '): string {
  const shown = items.slice(0, most).join(separator);
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

/** A reason, and apart from it each of the commands that it ends by offering. */
export function splitAtCommands(reason: string): string[] {
  return reason.split(/[.;] (?="mnme )/);
}

/** NICo's ids are 59 characters, of which the first 14 tell nodes apart. `mnme status` has them whole. */
export function shortenIds(text: string): string {
  return byHostname(text).replace(/\b([a-z]{2}100[a-z\d]{9})[a-z\d]{45}\b/g, '$1…');
}

/** One of NICo's ids says nothing to a person that the host name after it does not. */
function byHostname(text: string): string {
  return text.replace(/\b[a-z]{2}100[a-z\d]{54} \[([^\]\s]+)\]/g, '$1');
}

/** Other people's text, made safe for one line of a terminal: control and direction characters are spelled out. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\p{Bidi_Control}]/gu, spellOut);
}

export function spellOut(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Other people's text, made safe for the Markdown that Temporal's Web UI renders. */
export function markdown(text: string): string {
  const escaped = printable(byHostname(text)).replace(/[\\`*_[\]<>|~&!#:@]/g, '\\$&');
  // As prose, a command's "--" would be set as a dash, and a long id would run out of its box.
  return escaped.replace(/"(mnme [a-z\d .-]+)"|\b([a-z\d]{50,})\b/g, '`$1$2`');
}

/** A field's name as the API spells it. */
export function snakeCase(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
