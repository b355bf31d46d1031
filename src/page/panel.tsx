// The panel that a rack, a search or a node opens.
import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Lookup, NodeView, NodeVisit } from '../core/fleet-page.js';
import { printable } from '../core/text.js';
import { amount, Cell, Lane, linkTo, LOOKS, prose } from './parts.js';
import { usePolled } from './poll.js';
import { PhaseLegend, WorkCard } from './work.js';

export function Panel({ kind, name }: { kind: 'rack' | 'node'; name: string }): VNode {
  const { answer, error } = usePolled<Lookup>(`${kind}?${new URLSearchParams({ name })}`, 2000);
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  const close = (): void => dialog.current?.close();
  const title =
    answer && 'node' in answer ? answer.node.name : kind === 'rack' ? (name ? `Rack ${name}` : 'No rack') : name;
  return (
    <dialog
      ref={dialog}
      aria-label={title}
      onClose={() => (location.hash = '#/')}
      onClick={({ target }) => target === dialog.current && close()}
    >
      <div>
        <header>
          <h2>{printable(title)}</h2>
          <button onClick={close}>Close</button>
        </header>
        {error && <p class="banner">{printable(error)}</p>}
        {!answer && !error && <p class="hint">Reading…</p>}
        {answer && ('node' in answer ? <History {...answer} /> : <Nodes {...answer} />)}
      </div>
    </dialog>
  );
}

export function Nodes({ nodes, total }: { nodes: readonly NodeView[]; total: number }): VNode {
  if (total === 0) return <p>No node has such a host name, id or rack.</p>;
  return (
    <ul class="nodes">
      {nodes.map(({ id, name, kind, rack, condition, notes }) => (
        <li key={id}>
          <a href={linkTo('node', id)}>
            <Cell condition={condition} />
            <b>{printable(name)}</b>
            <small>
              {printable([LOOKS[condition].words, rack ? `${kind} in ${rack}` : kind, ...notes].join(' · '))}
            </small>
          </a>
        </li>
      ))}
      {total > nodes.length && <li class="hint">And {amount(total - nodes.length)} more.</li>}
    </ul>
  );
}

function History({ node, visits, hasMore }: Extract<Lookup, { node: NodeView }>): VNode {
  const { id, kind, rack, domain, condition, notes } = node;
  return (
    <>
      <p class="condition">
        <Cell condition={condition} /> <b>{LOOKS[condition].words}</b> {printable(notes.join('; '))}
      </p>
      <p class="hint">
        A {kind} in <a href={linkTo('rack', rack)}>{rack ? `rack ${printable(rack)}` : 'no rack'}</a>
        {domain && `, NVLink domain ${printable(domain)}`}
        <br />
        <code>{printable(id)}</code>
      </p>
      <h3>History</h3>
      {visits.map((visit) => (
        <Visit key={visit.id} visit={visit} />
      ))}
      {visits.length > 0 && <PhaseLegend />}
      {visits.length === 0 && !hasMore && <p class="hint">No operation that Temporal still keeps has had this node.</p>}
      {hasMore && (
        <p class="hint">
          <code>mnme list --node NAME</code> goes further back.
        </p>
      )}
    </>
  );
}

function Visit({ visit }: { visit: NodeVisit }): VNode {
  const { lane, phase, note, results } = visit;
  return (
    <WorkCard card={visit}>
      <p>
        <b>This node: {phase}.</b> {!results.some(({ isBad }) => isBad) && prose(note)}
      </p>
      {results.map(({ text, isBad }) => (
        <p class={isBad ? 'bad' : ''}>{prose(text)}</p>
      ))}
      <Lane spans={lane} period={{ from: lane[0]?.from ?? 0, to: lane.at(-1)?.to ?? 0 }} />
    </WorkCard>
  );
}
