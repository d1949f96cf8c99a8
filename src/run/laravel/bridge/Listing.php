<?php

declare(strict_types=1);

namespace Sched;

use Cron\CronExpression;
use Cron\FieldFactory;
use DateTimeZone;
use Exception;
use Illuminate\Console\Application as Artisan;
use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;

/** The tasks as model/laravel.rs reads them. */
final class Listing
{
    public function __construct(private Artisan $artisan, private Clock $clock, private Dependencies $dependencies)
    {
    }

    /** @return array<string, mixed> */
    public function of(Tasks $tasks): array
    {
        // Before describing the tasks loads any more.
        $listing = ['files' => $this->dependencies->files(), 'reads' => $this->dependencies->reads(), 'tasks' => []];
        foreach ($tasks->all as $id => [$task, $identity]) {
            $listing['tasks'][] = $this->describe($id, $task, $identity);
        }

        return $listing;
    }

    /** @return array<string, mixed> */
    private function describe(string $id, Event $task, Identity $identity): array
    {
        return [
            'id' => $id,
            'kind' => $identity->kind,
            'subject' => $identity->subject,
            'summary' => $identity->summary,
            'fingerprint' => $identity->fingerprint(),
            'words' => $identity->words(),
            'description' => (string) $task->description,
            'is_named' => $this->isNamed($task, $identity),
            'expression' => $this->expression($task),
            'is_expression_valid' => CronExpression::isValidExpression((string) $task->expression),
            'repeat_seconds' => $task->repeatSeconds ?? null,
            'timezone' => self::zone($task),
            'environments' => array_map('strval', array_filter(array_values($task->environments), 'is_scalar')),
            'is_in_environment' => $task->runsInEnvironment($this->artisan->getLaravel()->environment()),
            'is_in_background' => $task->runInBackground && ! $task instanceof CallbackEvent,
            'lock_minutes' => $task->withoutOverlapping ? max(0, (int) $task->expiresAt) : null,
            'even_when_paused' => (bool) ($task->evenWhenPaused ?? false),
            'even_in_maintenance' => (bool) $task->evenInMaintenanceMode,
            'output' => $task->output === $task->getDefaultOutput() ? null : (string) $task->output,
            'appends_output' => (bool) $task->shouldAppendOutput,
            'needs_php' => self::needsPhp($task),
        ];
    }

    /** `name()` sets the description, which Laravel also fills for a job and for a command's class. */
    private function isNamed(Event $task, Identity $identity): bool
    {
        $isOfCommand = fn (): bool => $identity->kind === 'artisan'
            && $this->artisan->has($identity->subject)
            && $this->artisan->get($identity->subject)->getDescription() === $task->description;

        return trim((string) $task->description) !== ''
            && ! ($identity->kind === 'job' && $task->description === $identity->subject)
            && ! $isOfCommand();
    }

    /** `lastDayOfMonth()` writes this month's length into it. */
    private function expression(Event $task): string
    {
        if (! CronExpression::isValidExpression((string) $task->expression)) {
            return (string) $task->expression;
        }
        $fields = preg_split('/\s+/', trim((string) $task->expression));
        if ($this->dependencies->isOnLastDay($task) && ($fields[2] ?? null) === $this->clock->format('t')) {
            $fields[2] = 'L';
        }
        foreach ([[0, 59], [0, 23], [1, 31], [1, 12], [0, 7]] as $position => [$first, $last]) {
            // Laravel makes something of a step that is longer than its field, such as 90 minutes.
            if (preg_match('#^[^,/]+/(\d+)$#', $fields[$position] ?? '', $match) && $match[1] > $last) {
                $field = (new FieldFactory())->getField($position);
                $isDue = fn (int $value): bool => $field->isInIncrementsOfRanges($value, $match[0]);
                $fields[$position] = implode(',', array_filter(range($first, $last), $isDue));
            }
        }

        return implode(' ', $fields);
    }

    /** A name with rules, or else an offset, since PHP takes an abbreviation such as `PST` for a fixed one. */
    private static function zone(Event $task): string
    {
        $zone = $task->timezone ?: date_default_timezone_get();
        try {
            $zone = $zone instanceof DateTimeZone ? $zone : new DateTimeZone((string) $zone);
        } catch (Exception) {
            return (string) $zone;
        }

        return $zone->getLocation() === false ? date_create('now', $zone)->format('P') : $zone->getName();
    }

    /** Whether it is more than a command line, a timing and a local lock. */
    private static function needsPhp(Event $task): bool
    {
        $closures = ['filters', 'rejects', 'beforeCallbacks', 'afterCallbacks'];
        $count = array_sum(array_map(fn (string $property) => count(Internals::get($task, $property)), $closures));

        return $task instanceof CallbackEvent
            || $count > (int) $task->withoutOverlapping
            || $task->onOneServer
            || $task->user
            || isset($task->mutexNameResolver);
    }
}
