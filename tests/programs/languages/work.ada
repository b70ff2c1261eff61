package Grid is
   type Count is new Integer;
   function "+" (A, B : Count) return Count;
   procedure Step (A : Integer);
   procedure Step (A : Boolean);
   protected Lock is
      entry Take;
   end Lock;
end Grid;

package body Grid is
   package Cells is
      procedure Clear;
   end Cells;
   package body Cells is
      procedure Clear is null;
   end Cells;
   protected body Lock is
      entry Take when True is begin null; end Take;
   end Lock;
   function "+" (A, B : Count) return Count is (A);
   procedure Step (A : Integer) is begin Cells.Clear; end Step;
   procedure Step (A : Boolean) is begin null; end Step;
end Grid;

with Grid;
procedure Work is
   procedure Inner is begin Grid.Step (1); end Inner;
   task Runner;
   task body Runner is begin Inner; end Runner;
begin
   Inner;
end Work;
