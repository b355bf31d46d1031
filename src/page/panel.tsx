// The panel that a rack, a search or a node opens.
import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Lookup, NodeView, NodeVisit } from '../core/fleet-page.js';
import { printable, shortenIds } from '../core/text.js';
import { amount, Badge, Cell, Lane, linkTo, LOOKS, prose, viewInAddress, when } from './parts.js';
import { usePolled } from './poll.js';
import { Operation, PhaseLegend, WorkCard } from './work.js';

export function Panel({ kind, name, isStale }: { kind: 'rack' | 'node'; name: string; isStale: boolean }): VNode {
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
      onClose={() => (location.hash = `#${new URLSearchParams(viewInAddress())}`)}
      onClick={({ target }) => target === dialog.current && close()}
    >
      <div class={isStale || error ? 'stale' : ''}>
        <header>
          <h2>{printable(title)}</h2>
          <button onClick={close}>Close</button>
        </header>
        {(isStale || error) && (
          <p class="banner">{answer ? 'Not live. This is how it last stood.' : printable(error ?? 'Not live.')}</p>
        )}
        {!answer && !error && <p class="hint">Reading…</p>}
        {answer && 'node' in answer && <History {...answer} />}
        {answer && 'rollout' in answer && <Units {...answer} />}
        {answer && 'nodes' in answer && answer.operation && <Operation card={answer.operation} />}
        {answer && 'nodes' in answer && <Nodes {...answer} />}
      </div>
    </dialog>
  );
}

export function Nodes({ nodes, total }: { nodes: readonly NodeView[]; total: number }): VNode {
  if (total === 0) return <p>No node, rack or operation has such a name.</p>;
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
      {visits.length === 0 && !hasMore && <p class="hint">No operation in the record has had this node.</p>}
      {hasMore && (
        <p class="hint">
          <code>mnme node NAME --limit 1000</code> goes further back.
        </p>
      )}
    </>
  );
}

function Visit({ visit }: { visit: NodeVisit }): VNode {
  const { lane, phase, note, moments } = visit;
  const says = (
    <p>
      <b>This node: {phase}.</b> {!moments.some(({ kind }) => kind === 'fault') && prose(note)}
    </p>
  );
  return (
    <WorkCard card={visit} says={says}>
      <ul class="moments">
        {moments.map(({ at, kind, text }) => (
          <li class={kind === 'fault' ? 'bad' : ''}>
            <small>{when(at)}</small> <span>{prose(shortenIds(text))}</span>
          </li>
        ))}
      </ul>
      <Lane spans={lane} period={{ from: lane[0]?.from ?? 0, to: lane.at(-1)?.to ?? 0 }} />
    </WorkCard>
  );
}

function Units({ rollout, units }: Extract<Lookup, { units: unknown }>): VNode {
  return (
    <>
      <WorkCard card={rollout} />
      <ul class="nodes" aria-label="Units">
        {units.map(({ label, state, reason, operation }) => (
          <li>
            <a href={operation && linkTo('node', operation)}>
              <Badge state={state} /> <b>{printable(label)}</b> <small>{prose(reason)}</small>
            </a>
          </li>
        ))}
      </ul>
    </>
  );
}
