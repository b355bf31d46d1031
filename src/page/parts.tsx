// The small pieces that every part of the page uses. Preact sets all strings as text, never as markup.
import { createContext, type ComponentChildren, type VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import prettyMs from 'pretty-ms';
import type { NextCommand } from '../core/operation/next-commands.js';
import type { Period, Span } from '../core/operation/spans.js';
import type { Condition } from '../core/site/fleet.js';
import { printable } from '../core/text.js';

/** The server's time, and where it says that workflows are. */
export const Setting = createContext<{ now: number; workflowsUrl?: string }>({ now: 0 });

export const LOOKS: Record<Condition, { sign: string; words: string }> = {
  held: { sign: 'H', words: 'held' },
  taken: { sign: 'T', words: 'taken by a person' },
  updating: { sign: '↑', words: 'updating' },
  out: { sign: '–', words: 'out of service' },
  draining: { sign: '↓', words: 'draining' },
  booked: { sign: 'b', words: 'booked, and serving' },
  unhealthy: { sign: '!', words: 'unhealthy' },
  closed: { sign: '×', words: 'closed by others' },
  unknown: { sign: '?', words: 'health unknown' },
  retired: { sign: 'R', words: 'away for repair' },
  serving: { sign: '', words: 'serving' },
};

export const amount = (number: number): string => number.toLocaleString('en');

export function duration(ms: number): string {
  return ms < 1000 ? 'under 1s' : prettyMs(ms, { secondsDecimalDigits: 0, unitCount: 2 });
}

/** A panel opens over the present view. */
export function linkTo(kind: 'node' | 'rack', name: string): string {
  return `#${new URLSearchParams({ ...viewInAddress(), [kind]: name })}`;
}

export function viewInAddress(): { view?: string } {
  const view = new URLSearchParams(location.hash.slice(1)).get('view');
  return view ? { view } : {};
}

export function when(time: number): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
}

/** A sentence of mnme's, which may quote other people. Its times are put in the reader's zone. */
export function prose(text: string): string {
  const local = printable(text).replace(/\b\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => when(Date.parse(time)));
  return local.replace(/\b([\da-f]{8})-[\da-f-]{27}\b/g, '$1');
}

export function Ago({ time }: { time: number }): VNode {
  const { now } = useContext(Setting);
  return <time title={new Date(time).toLocaleString()}>{duration(now - time)} ago</time>;
}

export function Cell({ condition }: { condition: Condition }): VNode {
  return (
    <i class={`cell ${condition}`} aria-hidden="true">
      {LOOKS[condition].sign}
    </i>
  );
}

export function Badge({ state }: { state: string }): VNode {
  return (
    <b class="badge" data-state={state}>
      {state}
    </b>
  );
}

export function Workflow({ id, children }: { id: string; children: ComponentChildren }): VNode {
  const { workflowsUrl } = useContext(Setting);
  if (!workflowsUrl) return <span title={id}>{children}</span>;
  return (
    <a href={workflowsUrl + encodeURIComponent(id)} target="_blank" rel="noreferrer" title="Open in Temporal's Web UI">
      {children}
    </a>
  );
}

export function Lane({ spans, period: { from, to } }: { spans: readonly Span[]; period: Period }): VNode {
  const share = (ms: number): string => `${(100 * ms) / Math.max(1, to - from)}%`;
  const describe = (span: Span): string => `${span.phase} ${duration(span.to - span.from)}`;
  return (
    <span class="lane" role="img" aria-label={spans.map(describe).join(', ')}>
      {spans.map((span) => (
        <i
          class={`phase ${span.phase}`}
          title={describe(span)}
          style={{ left: share(span.from - from), width: share(span.to - span.from) }}
        />
      ))}
    </span>
  );
}

export function Commands({ commands, isOpen }: { commands: readonly NextCommand[]; isOpen: boolean }): VNode {
  const list = (
    <ul class="commands">
      {commands.map((next) => (
        <Command key={next.command} {...next} />
      ))}
    </ul>
  );
  if (isOpen) return list;
  return (
    <details>
      <summary>Commands</summary>
      {list}
    </details>
  );
}

function Command({ command, effect }: NextCommand): VNode {
  const [label, setLabel] = useState('Copy');
  const copy = (): void => {
    navigator.clipboard.writeText(command).then(
      () => setLabel('Copied'),
      () => setLabel('Not copied'),
    );
    setTimeout(() => setLabel('Copy'), 2000);
  };
  return (
    <li>
      <small>{effect}</small>
      <code>{command}</code>
      <button onClick={copy} aria-label={`${label}: ${effect}`}>
        {label}
      </button>
    </li>
  );
}

export function Section(props: { title: string; total?: number; name: string; children: ComponentChildren }): VNode {
  return (
    <section class={props.name} aria-label={props.title}>
      <h2>
        {props.title} {props.total ? <span>{amount(props.total)}</span> : null}
      </h2>
      {props.children}
    </section>
  );
}
