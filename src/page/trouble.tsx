// What needs a person.
import type { VNode } from 'preact';
import type { Fleet } from '../core/fleet-page.js';
import { RESUME_SITE } from '../core/operation/next-commands.js';
import { printable } from '../core/text.js';
import { Ago, Badge, Commands, prose, Section, Workflow } from './parts.js';
import { Operations, WorkCard } from './work.js';

export function countTrouble({ pause, held, rollouts, chores }: Fleet): number {
  return Number(Boolean(pause)) + held.total + rollouts.filter(({ state }) => state === 'Held').length + chores.length;
}

export function Trouble({ fleet }: { fleet: Fleet }): VNode | null {
  const { pause, held, rollouts, chores } = fleet;
  if (countTrouble(fleet) === 0) return null;
  return (
    <Section title="Needs a person" total={countTrouble(fleet)} name="trouble">
      <div>
        {pause && (
          <article class="card" data-state="Held">
            <h3>
              <Badge state="Paused" /> <Workflow id="admission">No new work starts on this site</Workflow>
            </h3>
            <p>{prose(pause.reason)}</p>
            <p class="hint">
              {printable(pause.by)}, <Ago time={pause.at} />
            </p>
            <Commands commands={[RESUME_SITE]} isOpen />
          </article>
        )}
        <Operations shelf={held} state="Held" />
        {rollouts.map(
          (card) =>
            card.state === 'Held' && (
              <WorkCard
                key={card.id}
                card={card}
                says={
                  card.lanes.some(({ id }) => held.cards.some((one) => one.id === id)) && (
                    <p>Units of it are held, each with a card of its own.</p>
                  )
                }
              />
            ),
        )}
        {chores.map(({ kind, title, reason, commands }) => (
          <article key={title} class="card" data-state="Held">
            <h3>
              <Badge state={kind} /> {printable(title)}
            </h3>
            <p>{prose(reason)}</p>
            <Commands commands={commands} isOpen />
          </article>
        ))}
      </div>
    </Section>
  );
}
