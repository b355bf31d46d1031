import { useEffect, useState } from 'preact/hooks';

const PATIENCE_MS = 25_000;
const HIDDEN_MS = 4000;

export interface Polled<Answer> {
  /** The last that came, which stays through an error. */
  answer?: Answer;
  error?: string;
  /** The server did not answer at all. */
  isLost?: boolean;
}

/** Asks again and again, and now and then in a hidden tab, whose title must stay true. A stream would take one of a browser's six connections for each tab. */
export function usePolled<Answer>(url: string, everyMs: number, patienceMs = PATIENCE_MS): Polled<Answer> {
  const [state, setState] = useState<Polled<Answer>>({});
  useEffect(() => {
    let isWanted = true;
    async function keepAsking(): Promise<void> {
      for (let askedAt = -Infinity; isWanted;) {
        if (!document.hidden || performance.now() > askedAt + HIDDEN_MS) {
          askedAt = performance.now();
          const news = await ask<Answer>(url, patienceMs);
          if (isWanted) setState(({ answer }) => ({ answer, ...news }));
        }
        await new Promise((resolve) => setTimeout(resolve, everyMs));
      }
    }
    void keepAsking();
    return () => void (isWanted = false);
  }, [url]);
  return state;
}

async function ask<Answer>(url: string, patienceMs: number): Promise<Polled<Answer>> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(patienceMs) });
    if (response.ok) return { answer: (await response.json()) as Answer };
    // What was shown to a viewer goes with the role.
    return { error: await response.text(), ...(response.status === 403 && { answer: undefined }) };
  } catch {
    return { error: 'The server does not answer.', isLost: true };
  }
}
