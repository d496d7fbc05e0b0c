import { textOfJob } from '../../../estate/automation/model.js';
import { entriesOf, itemsAt, mappingsIn, nodeAt, scalarAt, type DataNode, type Entry } from '../../../formats/data.js';
import { yamlCiSystem } from '../ci-system.js';

const TERRAFORM_ORB = /\/terraform(-v\d)?@/;

/** Commands and executors count as jobs, which the real jobs call by name. */
const definitionsIn = (root: DataNode): Entry[] =>
  ['jobs', 'commands', 'executors'].flatMap((key) => entriesOf(nodeAt(root, key)));

export const circleci = yamlCiSystem({
  kind: 'circleci',
  paths: /(?:^|\/)\.circleci\/.*\.ya?ml$/,
  jobs: (root) => definitionsIn(root).map(({ value }) => value),
  scriptKeys: /^(run|command)$/,
  template: 'angles',
  pathVariables: { CIRCLE_WORKING_DIRECTORY: 'checkout' },
  references(root, job) {
    const name = definitionsIn(root).find(({ value }) => value === job)?.key;
    const steps = itemsAt(job, 'steps').map((step) => scalarAt(step) ?? entriesOf(step)[0]?.key);
    const used = [scalarAt(job, 'executor'), scalarAt(job, 'executor', 'name'), ...steps];
    return { names: name ? [name.text] : [], calls: used.flatMap((each) => (each ? { name: each.text } : [])) };
  },
  externalCalls: {
    sign: /^orbs:/m,
    // An orb's job or command is named ORB/NAME. The Terraform orb has a finding of its own.
    find: ({ documents: [root] }) => {
      const orbs = entriesOf(nodeAt(root, 'orbs')).flatMap(({ key, value }) =>
        value.kind === 'scalar' && !TERRAFORM_ORB.test(value.text) ? `${key.text}/` : [],
      );
      return mappingsIn(root).flatMap((owner) =>
        ['jobs', 'steps'].flatMap((list) =>
          itemsAt(owner, list).flatMap((node) => {
            const target = scalarAt(node) ?? entriesOf(node)[0]?.key;
            if (!target || !orbs.some((orb) => target.text.startsWith(orb))) return [];
            return { what: list === 'jobs' ? 'orb job' : 'orb command', target, node, isStep: list === 'steps' };
          }),
        ),
      );
    },
  },
  plugins: [
    {
      find: ({ documents: [root] }) =>
        entriesOf(nodeAt(root, 'orbs')).flatMap(({ key, value }) =>
          value.kind === 'scalar' && TERRAFORM_ORB.test(value.text) ? [key] : [],
        ),
      isUsedBy: (job, orb) => textOfJob(job).includes(`${orb.text}/`),
      message: (target) =>
        `This orb only runs Terraform. Replace its jobs and commands with run steps that call tofu, in the image ghcr.io/opentofu/opentofu:${target}.`,
    },
  ],
});
