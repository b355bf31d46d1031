const HIDDEN = '[hidden]';
/** Each node of the largest operation may have a password of its own, in several spellings. */
const MOST_REMEMBERED = 20_000;

/** A job's error may quote a token that only another process has seen, so secrets are also found by their labels. */
const LABELLED = [
  /(\b(?:bearer|authorization:\s*basic)\s+)[^\s"',;)]+/gi,
  /((?:token|password|api[-_]?key|art-api|signature)["']?\s*[=:]\s*["']?)[^\s"'&,;)]+/gi,
  /(:\/\/)[^\s/@]+(?=@)/g,
];

/** The secrets that this process has lately sent to RMS or to BMCs, kept so that they can be taken out of what comes back. */
export class Secrets {
  readonly #known = new Set<string>();

  remember(secret: string): void {
    if (secret === '') return;
    const spellings = [
      secret,
      JSON.stringify(secret).slice(1, -1),
      new URLSearchParams({ '': secret }).toString().slice(1),
    ];
    for (const spelling of spellings) {
      this.#known.delete(spelling);
      this.#known.add(spelling);
    }
    for (const oldest of this.#known) {
      if (this.#known.size <= MOST_REMEMBERED) break;
      this.#known.delete(oldest);
    }
  }

  scrub(text: string): string {
    // Longest first, or a secret that contains another would be left half shown.
    const present = [...this.#known].filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length);
    const withoutKnown = present.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
    return LABELLED.reduce((rest, pattern) => rest.replace(pattern, `$1${HIDDEN}`), withoutKnown);
  }
}
