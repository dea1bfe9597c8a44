# FoodMart, Mondrian's sample supermarket chain (Julian Hyde and Pentaho; Apache-2.0).
# Put this file beside the Parquet files, or load it with --data FOLDER.

tables:
  sales: sales_fact_1997.parquet
  inventory: inventory_fact_1997.parquet
  customer: customer.parquet
  product: product.parquet
  product_class: product_class.parquet
  store: store.parquet
  promotion: promotion.parquet
  warehouse: warehouse.parquet
  days: time_by_day.parquet
  salary: salary.parquet
  employee: employee.parquet
  store_ragged: store_ragged.parquet

dimensions:
  customer:
    table: customer
    key: customer_id
    levels:
      id: {sql: customer_id, caption: fullname}
    attributes: {card: member_card, gender: gender, education: education}
  product:
    table: product
    key: product_id
    joins: [{table: product_class, using: product_class_id}]
    levels: {family: product_family, category: product_category, item: product_name}
    attributes: {brand: brand_name}
  region:
    table: store
    key: store_id
    levels: {country: store_country, state: store_state, city: store_city}
    attributes: {store_type: store_type}
  promotion:
    table: promotion
    key: promotion_id
    levels: {name: promotion_name}
    attributes: {media: media_type}
  warehouse:
    table: warehouse
    key: warehouse_id
    levels: {name: warehouse_name}
  time:
    table: days
    key: time_id
    calendar: the_date
  ragged_region:               # Israel has no states, and the Vatican no cities
    table: store_ragged
    key: store_id
    levels:
      country: store_country
      state: {sql: store_state, ragged: true}
      city: {sql: store_city, ragged: true}
  employee:
    table: employee
    key: employee_id
    parent: supervisor_id
    levels:
      id: {sql: employee_id, caption: full_name}
    attributes: {role: management_role}
  basket:
    levels: {id: "concat_ws('-', customer_id, time_id, store_id)"}

cubes:
  sales:
    table: sales
    dimensions:
      customer: customer_id
      product: product_id
      region: store_id
      ragged_region: store_id
      promotion: promotion_id
      time: time_id
      basket:
    measures:
      units: sum(unit_sales)
      revenue: {sql: sum(store_sales), format: ",.2f"}
      cost: {sql: sum(store_cost), format: ",.2f"}
      customers: count(distinct customer_id)
      margin: {sql: (revenue - cost) / revenue, format: ".1%"}
  inventory:
    table: inventory
    dimensions: {product: product_id, region: store_id, warehouse: warehouse_id, time: time_id}
    measures:
      units_ordered: sum(units_ordered)
      units_shipped: sum(units_shipped)
      fill_rate: {sql: units_shipped / units_ordered, format: ".1%"}
  payroll:
    table: salary
    dimensions:
      employee: employee_id
      time: {key: pay_date, level: month}
    measures:
      salary: {sql: sum(salary_paid), format: ",.2f"}
      employees: count(distinct employee_id)
