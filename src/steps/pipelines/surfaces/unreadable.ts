import type { Job } from '../../../estate/automation/model.js';
import { SURFACES } from '../../../estate/automation/surfaces/index.js';
import { ENGINE_ARGUMENT } from '../../../estate/automation/wrappers.js';
import { mentionsIn } from '../mentions.js';
import { unreadablePipeline } from '../rules.js';
import { siteIn, type Patcher, type Site } from '../site.js';

const SETS_AN_ENGINE = /terraform_version|default-?_?tf[-_]?version/i;
const COMMAND_LINE = new RegExp(`\\bterraform +${ENGINE_ARGUMENT}`);
const BY_NAME = new RegExp(SURFACES.map(({ paths }) => paths.source).join('|'));

export const unreadable: Patcher = {
  rules: [unreadablePipeline],
  sitesIn({ automation, estate: { tree } }) {
    const broken = automation.files.flatMap((file): Site[] => {
      const { path, text, problem, jobs, kind } = file;
      if (!problem) return jobs.flatMap(unparsedScriptOf);
      const code = text.replace(/^\s*#.*/gm, '');
      if (
        kind !== 'atlantis' &&
        mentionsIn(file).length === 0 &&
        !SETS_AN_ENGINE.test(code) &&
        !COMMAND_LINE.test(code)
      )
        return [];
      const message = `This file seems to run Terraform, and is left as it is because it does not parse: ${problem.message.replace(/\.$/, '')}.`;
      return [{ rule: unreadablePipeline, file: path, offset: problem.offset, message, ties: jobs }];
    });
    const undecoded = tree.files
      .filter((file) => BY_NAME.test(file))
      .flatMap((file) => {
        const read = tree.read(file);
        return read.kind === 'unknown' ? [undecodedSite(file, read.reason)] : [];
      });
    return [...broken, ...undecoded];
  },
};

export function undecodedSite(file: string, reason: string): Site {
  const message = `This file might run Terraform, and cannot be read: ${reason}.`;
  return { rule: unreadablePipeline, file, offset: 0, ties: [], message };
}

function unparsedScriptOf(job: Job): Site[] {
  if (!job.problem || !job.scripts.some(({ text }) => COMMAND_LINE.test(text.text))) return [];
  const message = `This script seems to run Terraform, and its job is left as it is because it does not parse as shell: ${job.problem.message}.`;
  return [siteIn(job, unreadablePipeline, job.problem.offset, { message })];
}
