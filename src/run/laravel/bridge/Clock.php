<?php

declare(strict_types=1);

namespace Sched;

use Carbon\Carbon;
use Carbon\CarbonImmutable;
use Carbon\CarbonInterface;
use Closure;

/** Carbon's clock. It stands at the slot while the schedule is defined and its filters are asked. */
final class Clock
{
    /** Called at each reading of the stopped clock. */
    public ?Closure $onReading = null;

    public function __construct(public int $slot)
    {
    }

    public function stop(): void
    {
        // A closure, so that each reading keeps the zone in which it was asked for.
        $this->set(function (CarbonInterface $now): CarbonInterface {
            if ($this->onReading !== null) {
                ($this->onReading)();
            }

            return $now->setTimestamp($this->slot);
        });
    }

    public function resume(): void
    {
        $this->set(null);
    }

    /** In the application's zone. */
    public function format(string $format): string
    {
        return date($format, $this->slot);
    }

    private function set(?Closure $now): void
    {
        Carbon::setTestNow($now);
        CarbonImmutable::setTestNow($now);
    }
}
