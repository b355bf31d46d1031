// Operations and rollouts.
import { describeGpuHours } from '../core/drain/words.js';
import type { ComponentChildren, VNode } from 'preact';
import type { Card, OperationCard, RolloutCard, Shelf } from '../core/fleet-page.js';
import { count, printable } from '../core/text.js';
import { Ago, amount, Badge, Commands, duration, Lane, prose, Workflow } from './parts.js';

const PHASES = ['waiting', 'booked', 'draining', 'guarded', 'updating', 'taken', 'returning', 'held'];
/** The colour that each part of a progress bar takes, from done to not begun. */
const NODE_PARTS = {
  returned: 'returning',
  moved: 'returning',
  returning: 'returning',
  held: 'held',
  taken: 'taken',
  updating: 'updating',
  guarded: 'guarded',
  draining: 'draining',
  booked: 'booked',
  waiting: 'waiting',
};
const UNIT_PARTS = {
  Completed: 'returning',
  Held: 'held',
  Failed: 'held',
  Cancelled: 'guarded',
  'In Progress': 'updating',
  Scheduled: 'waiting',
};

export function WorkCard({
  card,
  children,
  offersCommands = card.state === 'Held',
}: {
  card: Card;
  children?: ComponentChildren;
  offersCommands?: boolean;
}): VNode {
  const { id, workflowId, state, summary, reason, request, commands } = card;
  return (
    <article class="card" data-state={state}>
      <h3>
        <Badge state={state} /> <Workflow id={workflowId}>{printable(summary)}</Workflow>
      </h3>
      <p>{prose(reason)}</p>
      {children}
      <p class="hint">
        <code>{id.slice(0, 8)}</code> · {printable(request.by)}, <Ago time={request.at} />
        {request.reason && <> · “{printable(request.reason)}”</>}
      </p>
      <Commands commands={commands} isOpen={offersCommands} />
    </article>
  );
}

function Progress({ counts, parts }: { counts: Record<string, number>; parts: Record<string, string> }): VNode {
  const present = Object.keys(parts).filter((part) => counts[part]);
  return (
    <div class="progress">
      <div aria-hidden="true">
        {present.map((part) => (
          <i key={part} class={`phase ${parts[part]}`} style={{ flexGrow: counts[part] }} />
        ))}
      </div>
      <small>{present.map((part) => `${amount(counts[part] ?? 0)} ${part.toLowerCase()}`).join(' · ')}</small>
    </div>
  );
}

export function Operations({ shelf: { cards, total }, state }: { shelf: Shelf; state: string }): VNode {
  return (
    <>
      {cards.map((card) => (
        <Operation key={card.id} card={card} />
      ))}
      {total > cards.length && (
        <p class="hint">
          And {amount(total - cards.length)} more: <code>mnme list --state "{state}"</code>
        </p>
      )}
    </>
  );
}

function Operation({ card }: { card: OperationCard }): VNode {
  return (
    <WorkCard card={card}>
      {card.state === 'In Progress' && <Progress counts={card.phases} parts={NODE_PARTS} />}
    </WorkCard>
  );
}

export function Rollout({ card }: { card: RolloutCard }): VNode {
  const { lanes, states, uncounted, request, until } = card;
  // A held unit may outlast its rollout.
  const period = { from: request.at, to: Math.max(until, ...lanes.map(({ lane }) => lane.at(-1)?.to ?? 0)) };
  const units = Object.values(states).reduce((sum, some) => sum + some, 0);
  return (
    <WorkCard card={card} offersCommands={false}>
      <p class="figures">
        <b>
          {amount(states.Completed ?? 0)} of {amount(units)} done
        </b>
        <b>{describeGpuHours(card.gpuHours)} out of service</b>
        {uncounted > 0 && <small>without {count(uncounted, 'operation')} not read</small>}
      </p>
      <Progress counts={states} parts={UNIT_PARTS} />
      {lanes.length > 0 && (
        <div class="lanes">
          {lanes.map(({ label, wave, state, workflowId, lane }) => (
            <div key={workflowId}>
              <span>
                <Workflow id={workflowId}>{printable(label)}</Workflow>{' '}
                <small>{wave === 0 ? 'canary' : `wave ${wave}`}</small>
              </span>
              <Lane spans={lane} period={period} />
              <Badge state={state} />
            </div>
          ))}
          <div class="axis">
            <span />
            <span>
              <small>{new Date(period.from).toLocaleTimeString(undefined, { timeStyle: 'short' })}</small>
              <small>+{duration(period.to - period.from)}</small>
            </span>
          </div>
        </div>
      )}
      <PhaseLegend />
    </WorkCard>
  );
}

export function PhaseLegend(): VNode {
  return (
    <ul class="legend" aria-label="Phases">
      {PHASES.map((phase) => (
        <li>
          <i class={`phase ${phase}`} /> {phase}
        </li>
      ))}
    </ul>
  );
}
