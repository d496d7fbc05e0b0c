import type { Patcher } from '../site.js';
import { atlantisProjects } from './atlantis-projects.js';
import { atlantisServers } from './atlantis-server.js';
import { atlantisWorkflows } from './atlantis-workflows.js';
import { bots } from './bots.js';
import { commands } from './commands.js';
import { dockerfiles } from './dockerfile.js';
import { downloads } from './downloads.js';
import { github } from './github.js';
import { images } from './images.js';
import { installers } from './installers.js';
import { platforms } from './platforms.js';
import { preCommit } from './pre-commit.js';
import { spacelift } from './spacelift.js';
import { unreadable } from './unreadable.js';
import { vendors } from './vendors.js';

export const PATCHERS: readonly Patcher[] = [
  atlantisProjects,
  atlantisWorkflows,
  atlantisServers,
  github,
  vendors,
  images,
  dockerfiles,
  downloads,
  installers,
  commands,
  preCommit,
  bots,
  platforms,
  spacelift,
  unreadable,
];
