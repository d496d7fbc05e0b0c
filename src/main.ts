#!/usr/bin/env node
import { execute, settings } from '@oclif/core';

settings.enableAutoTranspile = false;
void execute({ dir: import.meta.url });
