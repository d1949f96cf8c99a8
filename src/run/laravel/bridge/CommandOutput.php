<?php

declare(strict_types=1);

namespace Sched;

use Illuminate\Console\Scheduling\Event;

/** Brings a command's output to `sched logs`. The task's callbacks and listeners see no change. */
final class CommandOutput
{
    private int $earlierBytes = 0;
    private bool $isDiverted = false;
    private string $command = '';

    public function __construct(private Event $task)
    {
    }

    /** For a command that Laravel runs: as its last callback before, and its first after. */
    public function attach(): void
    {
        $this->task->before(fn () => $this->before());
        $after = Internals::get($this->task, 'afterCallbacks');
        Internals::set($this->task, 'afterCallbacks', [fn () => $this->after(), ...$after]);
    }

    public function before(): void
    {
        $path = (string) $this->task->output;
        clearstatcache();
        $this->earlierBytes = $this->task->shouldAppendOutput && is_file($path) ? (int) filesize($path) : 0;
        // Symfony gives the command pipes of its own, and `sudo` closes all other descriptors.
        $this->isDiverted = $path === $this->task->getDefaultOutput() && ! $this->task->user;
        if ($this->isDiverted) {
            $this->task->output = '/dev/fd/4';
        }
        // Laravel redirects only the last command of `cd somewhere && work`.
        $this->command = $this->task->command;
        $this->task->command = ($this->task->user ? '' : 'exec 2>&4; ') . $this->command;
    }

    public function after(): void
    {
        $this->task->command = $this->command;
        $path = (string) $this->task->output;
        clearstatcache();
        if ($this->isDiverted) {
            $this->task->output = $this->task->getDefaultOutput();
        } elseif (is_file($path) && ($file = @fopen($path, 'rb')) !== false) {
            stream_copy_to_stream($file, STDOUT, offset: $this->earlierBytes);
        }
    }
}
