// What needs a person.
import type { VNode } from 'preact';
import type { Fleet } from '../core/fleet-page.js';
import { RESUME_SITE, SEE_MESH } from '../core/operation/next-commands.js';
import { printable } from '../core/text.js';
import { Ago, Badge, Commands, prose, Section, Workflow } from './parts.js';
import { Operations, WorkCard } from './work.js';

export function countTrouble({ pause, held, rollouts, meshes }: Fleet): number {
  return Number(Boolean(pause)) + held.total + rollouts.filter(({ state }) => state === 'Held').length + meshes.length;
}

export function Trouble({ fleet }: { fleet: Fleet }): VNode | null {
  const { pause, held, rollouts, meshes } = fleet;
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
        {meshes.map(({ id, problem }) => (
          <article key={id} class="card" data-state="Held">
            <h3>
              <Badge state="Mesh" /> {printable(id)}
            </h3>
            <p>{prose(problem)}</p>
            <Commands commands={[SEE_MESH]} isOpen />
          </article>
        ))}
        {rollouts.map((card) => card.state === 'Held' && <WorkCard key={card.id} card={card} />)}
        <Operations shelf={held} state="Held" />
      </div>
    </Section>
  );
}
