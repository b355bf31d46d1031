// When work may run, and what is expected to.
import type { VNode } from 'preact';
import type { CalendarView } from '../core/fleet-page.js';
import { printable } from '../core/text.js';
import { linkTo, Section, when } from './parts.js';
import { usePolled } from './poll.js';

const PARTS = [
  ['freeze', 'Freezes', 'No freeze is ahead.'],
  ['window', 'Windows', 'The site has no windows, so work may begin at any time.'],
  ['work', 'Expected work', 'No work is under way or waiting.'],
] as const;

export function Calendar(): VNode {
  const { answer, error } = usePolled<CalendarView>('calendar', 5000);
  if (!answer) return <p class="hint">{printable(error ?? 'Reading…')}</p>;
  const { from, to, rows } = answer;
  const share = (time: number): number => (100 * (Math.min(to, Math.max(from, time)) - from)) / (to - from);
  const describe = ([next]: CalendarView['rows'][number]['spans']): string =>
    next
      ? `${next.from <= from ? 'Now' : when(next.from)}${next.to > next.from ? `, until ${when(next.to)}` : ''}`
      : 'Never';
  return (
    <>
      <p class="hint">Each bar runs from now to {when(to)}, and has a mark for each day.</p>
      {PARTS.map(([kind, heading, none]) => {
        const own = rows.filter((row) => row.kind === kind);
        return (
          <Section title={heading} total={own.length} name={kind}>
            {own.length === 0 ? (
              <p class="empty">{none}</p>
            ) : (
              <ul class="nodes rows">
                {own.map(({ id, title, spans }) => (
                  <li>
                    <span>
                      <b>{id ? <a href={linkTo('node', id)}>{printable(title)}</a> : printable(title)}</b>{' '}
                      <small>{describe(spans)}</small>
                    </span>
                    <span class="lane days" aria-hidden="true">
                      {spans.map((span) => (
                        <i
                          class={kind}
                          title={describe([span])}
                          style={{ left: `${share(span.from)}%`, width: `${share(span.to) - share(span.from)}%` }}
                        />
                      ))}
                    </span>
                  </li>
                ))}
              </ul>
            )}
          </Section>
        );
      })}
    </>
  );
}
